"""The one interface to every method: arrays in, a `Moment` out."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import MAX_FRAMES, MAX_SIDE, MIN_SIDE, Rig
from dualbr_ros.reconstruct.method import Method
from dualbr_ros.reconstruct.physics.method import PhysicsMethod
from dualbr_ros.reconstruct.physics.presets import PRESETS

METHODS = ("physics", "network")
MAX_RESULT_BYTES = 1 << 31
MAX_GAP_PERIODS = 1.5  # beyond this, a pair is missing between two stamps
STEADY_S = 0.5  # for this long a rig keeps its alignment, so dropped pairs need not cost it


@dataclass(frozen=True)
class Moment:
    """What the scene looked like during one exposure."""

    frames: np.ndarray  # N images shaped like the GS image, in its geometry and tone
    times: list[int]  # N stamps, in ns
    velocity: np.ndarray  # H×W×2 float32, pixels per second, x then y, at mid-exposure
    confidence: np.ndarray  # H×W float32, 0 to 1
    disparity: np.ndarray | None = None  # H×W float32 pixels, on a stereo rig
    explained: bool = True  # false if the views disagree, so that the frames are the GS image


class Reconstructor:
    """Recovers the sharp frames behind each pair of a stream.

    It learns from earlier pairs, so use one for each rig, from one thread at a time.
    `threads` limits the CPU threads of torch and OpenCV, for the whole process.
    """

    def __init__(
        self,
        rig: Rig,
        method: str = "physics",
        preset: str = "quality",
        frames: int = 9,
        device: str = "auto",
        weights: str | Path | None = None,
        threads: int | None = None,
    ) -> None:
        if method not in METHODS:
            raise InputError(f"method should be {' or '.join(METHODS)}, not {method!r}")
        if preset not in PRESETS:
            raise InputError(f"preset should be {' or '.join(PRESETS)}, not {preset!r}")
        if not (isinstance(frames, int | np.integer) and 1 <= frames <= MAX_FRAMES):
            raise InputError(f"frames should be a count from 1 to {MAX_FRAMES}, not {frames!r}")
        if weights and method != "network":
            raise InputError("weights are for the network method: choose it, or leave them out")
        if rig.rs.lens and method == "network":
            raise InputError(
                "the network needs views that line up: use physics on a rig with lenses"
            )
        if threads is not None:
            limit_threads(threads)
        self.rig, self.frames, self.device = rig, int(frames), choose_device(device)
        self._method: Method
        if method == "physics":
            self._method = PhysicsMethod(rig, self.frames, self.device, preset)
        else:
            from dualbr_ros.reconstruct.network import NetworkMethod

            self._method = NetworkMethod(rig, self.frames, self.device, weights)
        self._last_stamp_ns: int | None = None

    @property
    def description(self) -> str:
        """The method and its settings, in a line."""
        return self._method.description

    @torch.inference_mode()
    def __call__(self, gs: np.ndarray, rs: np.ndarray, stamp_ns: int = 0) -> Moment:
        """Reconstruct uint8 images, H×W×3 BGR or H×W. The GS exposure starts at `stamp_ns`."""
        self._check(gs, rs)
        stamp_ns = int(stamp_ns)
        soon_after = follows(self.rig, self._last_stamp_ns, stamp_ns, or_within_s=STEADY_S)
        if self.rig.rs.mirrored:
            rs = cv2.flip(rs, 1)
        estimate = self._method(self._upload(gs), self._upload(rs), follows=soon_after)
        self._last_stamp_ns = stamp_ns
        return Moment(
            frames=_download(estimate.frames).reshape(-1, *gs.shape),
            times=self.rig.frame_times_ns(stamp_ns, self.frames),
            velocity=_download(estimate.velocity),
            confidence=_download(estimate.confidence),
            disparity=None if estimate.disparity is None else _download(estimate.disparity),
            explained=estimate.explained is None or bool(estimate.explained),
        )

    def warm_up(self, shape: tuple[int, ...]) -> None:
        """Compile and allocate for GS images of this shape, so that the first pair is not slow."""
        gs = rs = np.zeros(shape, np.uint8)
        if lens := self.rig.rs.lens:
            rs = np.zeros((*lens.resolution[::-1], *shape[2:]), np.uint8)
        for stamp_ns in (0, 1):  # a first pair and one that follows it take different paths
            self(gs, rs, stamp_ns)
        self._last_stamp_ns = None

    def _check(self, gs: np.ndarray, rs: np.ndarray) -> None:
        check_pair(gs, rs, self.rig)
        if gs.size * self.frames > MAX_RESULT_BYTES:
            raise InputError(
                f"{self.frames} frames of {_describe(gs)} are more than the limit of "
                f"{MAX_RESULT_BYTES >> 30} GiB a pair: ask for fewer"
            )

    def _upload(self, image: np.ndarray) -> Tensor:
        tensor = as_tensor(image)
        if self.device.type == "cpu":
            return tensor
        return tensor.pin_memory().to(self.device, non_blocking=True)


def check_pair(gs: np.ndarray, rs: np.ndarray, rig: Rig) -> None:
    """Refuse images that cannot be this rig's two views."""
    for name, image in (("GS", gs), ("RS", rs)):
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8:
            kind = getattr(image, "dtype", type(image).__name__)
            raise InputError(f"the {name} image should be a uint8 array, not {kind}")
        if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)):
            raise InputError(f"the {name} image should be H×W×3 or H×W, not {image.shape}")
        if not all(MIN_SIDE <= side <= MAX_SIDE for side in image.shape[:2]):
            raise InputError(
                f"the {name} image is {_describe(image)}: each side should be "
                f"{MIN_SIDE} to {MAX_SIDE} pixels"
            )
    sizes_fit = gs.shape[:2] == rs.shape[:2] or rig.rs.lens
    if not sizes_fit or np.atleast_3d(gs).shape[2] != np.atleast_3d(rs).shape[2]:
        remedy = "" if sizes_fit else ", unless the rig file gives gs.lens and rs.lens"
        raise InputError(
            f"the GS image is {_describe(gs)} and the RS image {_describe(rs)}: "
            f"they must match{remedy}"
        )


def follows(rig: Rig, last_ns: int | None, stamp_ns: int, or_within_s: float = 0) -> bool:
    """Whether a pair is the very next after the last one, or else comes this soon after it."""
    limit_s = max(MAX_GAP_PERIODS * rig.frame_period, or_within_s)
    return last_ns is not None and 0 < stamp_ns - last_ns <= limit_s * 1e9


def as_tensor(image: np.ndarray) -> Tensor:
    """An image as H×W×C, copied only if torch cannot share it."""
    return torch.from_numpy(np.require(np.atleast_3d(image), requirements=["C", "W"]))


def _download(tensor: Tensor) -> np.ndarray:
    if tensor.is_cpu:
        return tensor.numpy()
    return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor).numpy()


def _describe(image: np.ndarray) -> str:
    colour = "colour" if image.shape[2:] == (3,) else "mono"
    return f"{image.shape[1]}×{image.shape[0]} {colour}"


def limit_threads(threads: int) -> None:
    if threads < 1:
        raise InputError(f"threads should be 1 or more, not {threads}")
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)


def choose_device(name: str) -> torch.device:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cpu", *(["cuda"] if gpus else []), *gpus]
    if name == "auto":
        return torch.device("cuda" if gpus else "cpu")
    if str(name) not in available:
        raise InputError(f"device should be auto or {' or '.join(available)} here, not {name!r}")
    return torch.device(name)
