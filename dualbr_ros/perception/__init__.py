"""Depth, segmentation and SLAM on a stream of images: arrays in, results out."""
