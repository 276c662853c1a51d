"""A learned last step for the frames, which mends what one motion for each pixel cannot draw."""

from dualbr_ros.reconstruct.physics.refiner.shipped import Refining

__all__ = ["Refining"]
