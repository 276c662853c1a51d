"""Cameras as sources of images, without ROS."""
