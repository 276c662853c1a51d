"""The live graph's default companions, run without ROS on each source of images in turn."""

from collections.abc import Mapping

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.evaluate.simulated import SimulatedRecording
from dualbr_ros.evaluate.tasks import Percept, Poses
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.rig import Stereo
from dualbr_ros.perception.depth import GeometricDepth, stereo_depth
from dualbr_ros.perception.segmentation import MotionSegmenter
from dualbr_ros.perception.slam import Slam
from dualbr_ros.reconstruct.reconstructor import Moment
from dualbr_ros.recordings.recording import Pair, Recording


class Perception:
    """Gives each source of one recording its own segmentation, SLAM and depth."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._companions: dict[str, _Companions] = {}
        self._numbers: dict[int, int] = {}  # of the pairs, by stamp

    def __call__(
        self,
        number: int,
        pair: Pair,
        images: Mapping[str, np.ndarray],
        moments: Mapping[str, Moment],
    ) -> tuple[dict[str, Percept], Percept | None]:
        """What is seen in each source's image of a pair, and what is true, where that is known."""
        recording = self._recording
        if pair.camera_info is None:
            raise InputError("--tasks needs the GS camera's calibration: give --camera-info")
        for source in images.keys() - self._companions.keys():
            lens = Lens.from_info(pair.camera_info)
            self._companions[source] = _Companions(lens, recording.rig.stereo)
        self._numbers[pair.stamp_ns] = number
        seen = {
            source: self._companions[source](image, pair.stamp_ns, moments.get(source))
            for source, image in images.items()
        }
        if isinstance(recording, SimulatedRecording):
            return seen, recording.true_percept(number)
        return seen, None

    def poses(self) -> dict[str, Poses]:
        """Each source's whole path, with the corrections that came after each pose."""
        paths = {source: each.slam.trajectory() for source, each in self._companions.items()}
        return {
            source: {
                self._numbers[stamp_ns]: pose
                for stamp_ns, pose in zip(path.stamps_ns, path.map_from_camera, strict=True)
            }
            for source, path in paths.items()
        }


class _Companions:
    """Segmentation, SLAM on what stands still, and depth from its poses."""

    def __init__(self, lens: Lens, stereo: Stereo | None) -> None:
        self.slam, self._segment = Slam(lens), MotionSegmenter(lens)
        self._depth, self._stereo, self._focal_px = GeometricDepth(lens), stereo, lens.k[0]

    def __call__(self, image: np.ndarray, stamp_ns: int, moment: Moment | None) -> Percept:
        """A method's image comes with the rest of its `moment`, as it does in the live graph."""
        labels = self._segment(image, stamp_ns, velocity=moment.velocity if moment else None)
        confidence = moment.confidence if moment else None
        estimate = self.slam.track(image, stamp_ns, confidence=confidence, moving=labels)
        found = None
        if self._stereo and moment and moment.disparity is not None:
            found = stereo_depth(moment.disparity, self._focal_px, self._stereo.baseline)
        elif estimate.odom_from_camera is not None:
            found = self._depth(image, stamp_ns, estimate.odom_from_camera, estimate.metric)
        return Percept(found.depth if found else None, labels, estimate.map_from_camera)
