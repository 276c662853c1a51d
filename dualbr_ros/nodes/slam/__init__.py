"""The SLAM node, and its place in a robot's TF tree."""
