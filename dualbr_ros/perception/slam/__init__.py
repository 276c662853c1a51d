"""Monocular SLAM, visual or visual-inertial: images in, poses and a sparse map out."""

from dualbr_ros.perception.slam.estimate import SlamEstimate, State
from dualbr_ros.perception.slam.slam import Slam
from dualbr_ros.perception.slam.trajectory import Accuracy, Trajectory
