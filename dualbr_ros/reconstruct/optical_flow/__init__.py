"""Matching the images of different pairs, on a small grid."""
