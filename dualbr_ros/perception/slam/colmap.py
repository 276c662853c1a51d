"""COLMAP's and Ceres's bindings, loaded without harm to the process, and our types in theirs."""

import signal
import threading
import zlib  # noqa: F401  # if pycolmap loads libz first, writing a PNG corrupts the heap

import numpy as np

from dualbr_ros.errors import InputError

try:
    import pyceres
    import pycolmap
    from pycolmap import cost_functions
except ImportError as error:
    raise InputError(
        f"SLAM needs pycolmap and pyceres ({error}): install both with pip, "
        "or on ARM Linux from conda-forge or from source"
    ) from None

# Both have taken SIGTERM for their crash report.
if threading.current_thread() is threading.main_thread():
    signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))
pycolmap.logging.minloglevel = pyceres.logging.minloglevel = int(pycolmap.logging.FATAL)

__all__ = ["camera", "cost_functions", "from_rigid", "pyceres", "pycolmap", "ransac", "to_rigid"]


def camera(focal_px: float) -> pycolmap.Camera:
    """The ideal camera, in which a ray's pixel is the ray times the focal length."""
    return pycolmap.Camera(model="SIMPLE_PINHOLE", params=[focal_px, 0, 0], camera_id=1)


def to_rigid(world_from_camera: np.ndarray) -> pycolmap.Rigid3d:
    """COLMAP keeps the inverse, camera_from_world."""
    return pycolmap.Rigid3d(world_from_camera[:3]).inverse()


def from_rigid(camera_from_world: pycolmap.Rigid3d) -> np.ndarray:
    return np.vstack([camera_from_world.inverse().matrix(), (0, 0, 0, 1)])


def ransac(max_error_px: float, trials: int) -> pycolmap.RANSACOptions:
    """Seeded, so that the same frames give the same map."""
    options = pycolmap.RANSACOptions()
    options.max_error, options.random_seed = max_error_px, 0
    options.min_num_trials, options.max_num_trials = trials // 10, trials
    return options
