"""Two cameras against one, over light and speed. Each contender gets its best exposure."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count, islice, product, tee
from statistics import fmean
from typing import Any, NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from dualbr_ros.evaluate.bench.footage import Footage, record
from dualbr_ros.evaluate.metrics.image import psnr
from dualbr_ros.evaluate.metrics.tags import detect_tags, score_tags
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.perception.slam import Slam, Trajectory
from dualbr_ros.reconstruct.reconstructor import Reconstructor
from dualbr_ros.simulate import Scenario

LIGHTS = (8.0, 32.0, 128.0, 512.0, 2048.0)  # electrons that white frees in a pixel in 1 ms
SPEEDS = (1.0, 4.0, 8.0)  # rad/s, at the peak of the swing
SETTLING_PAIRS = 2  # before the scored ones, for what a stream carries from pair to pair
MARGIN = 0.1  # left out of PSNR on each side, where a straightened RS image has nothing to show
SMOOTHING_PX = (0, 0.5, 0.75, 1, 1.5, 2)  # σ; anyone can trade noise for blur, so all get to
SPLITTER = 0.5  # of the light, for each camera


class Setting(NamedTuple):
    exposure_ms: float  # of the one camera, or of the RS camera of two
    deconvolve: bool = False


@dataclass(frozen=True)
class Sweep:
    rig: Rig
    lights: Sequence[float] = LIGHTS
    speeds: Sequence[float] = SPEEDS
    size: tuple[int, int] = (320, 240)
    seeds: int = 1
    pairs: int = 8  # that are scored, for each setting
    slam_pairs: int = 32
    preset: str = "realtime"
    device: str = "cpu"


Images = Callable[[Sweep, Footage, float, Setting], Iterator[np.ndarray]]  # one for each pair


def _gs_alone(_: Sweep, footage: Footage, light: float, setting: Setting) -> Iterator[np.ndarray]:
    random, ms = np.random.default_rng(footage.seed), setting.exposure_ms
    return (record(footage.gs(index, ms / 1e3), light * ms, random) for index in count())


def _rs_and_gyro(
    _: Sweep, footage: Footage, light: float, setting: Setting
) -> Iterator[np.ndarray]:
    random, ms = np.random.default_rng(footage.seed), setting.exposure_ms
    for index in count():
        skewed = record(footage.rs(index, ms / 1e3), light * ms, random)
        columns, rows = footage.straightening(index)
        yield cv2.remap(skewed, columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _two_cameras(
    sweep: Sweep,
    footage: Footage,
    light: float,
    setting: Setting,
    *,
    share: float = 1,
    filtered: bool = False,
) -> Iterator[np.ndarray]:
    """Each gets a `share` of the light. A filter dims the GS view to the RS view's brightness."""
    random, per_s = np.random.default_rng(footage.seed), 1e3 * light * share
    gs_s, rs_s = footage.rig.gs.exposure, setting.exposure_ms / 1e3
    rig = Scenario(rs_exposure=rs_s / gs_s).adapt(footage.rig)
    reconstruct = Reconstructor(
        rig, preset=sweep.preset, frames=1, device=sweep.device, deconvolve=setting.deconvolve
    )
    for index in count():
        gs = record(footage.gs(index, gs_s), per_s * (rs_s if filtered else gs_s), random)
        rs = record(footage.rs(index, rs_s), per_s * rs_s, random)
        yield reconstruct(gs, rs, index * rig.period_ns).frames[0]


class Contender(NamedTuple):
    images: Images
    settings: Sequence[Setting]
    slam: bool = True


OF_ONE = tuple(map(Setting, (0.25, 0.5, 1, 2, 4, 8, 16)))
OF_TWO = tuple(Setting(ms, deconvolve=True) for ms in (0.5, 1, 2, 4))
CONTENDERS = {
    "gs_alone": Contender(_gs_alone, OF_ONE),
    "rs_and_gyro": Contender(_rs_and_gyro, OF_ONE),
    "two": Contender(_two_cameras, OF_TWO),
    "two_split": Contender(partial(_two_cameras, share=SPLITTER), OF_TWO),
    "two_split_filtered": Contender(
        partial(_two_cameras, share=SPLITTER, filtered=True), OF_TWO[2:3], slam=False
    ),
}


def run_sweep(sweep: Sweep) -> list[dict[str, Any]]:
    """A row of figures for each scene, speed, light and contender."""
    rows, total = [], sweep.seeds * len(sweep.speeds) * len(sweep.lights) * len(CONTENDERS)
    with tqdm(desc="rivals", total=total, leave=False, unit="run", disable=None) as progress:
        for seed, speed in product(range(sweep.seeds), sweep.speeds):
            footage = Footage(sweep.rig, speed, sweep.size, seed)
            for light, (name, contender) in product(sweep.lights, CONTENDERS.items()):
                row = {"seed": seed, "speed": speed, "light": light, "contender": name}
                rows.append(row | _at_its_best(contender, sweep, footage, light))
                progress.update()
    return rows


def _at_its_best(
    contender: Contender, sweep: Sweep, footage: Footage, light: float
) -> dict[str, Any]:
    """PSNR and SLAM at the setting with the best PSNR, and tags at the one that finds the most."""
    runs = {each: tee(contender.images(sweep, footage, light, each)) for each in contender.settings}
    trials = {each: _score(images, footage, sweep.pairs) for each, (images, _) in runs.items()}
    clearest = max(trials, key=lambda each: trials[each]["psnr"])
    most_tags = max(trials, key=lambda each: (trials[each]["found"] or 0, trials[each]["psnr"]))
    with_slam = contender.slam and sweep.slam_pairs
    smooth = (_smoothed(image, trials[clearest]["smoothing_px"]) for image in runs[clearest][1])
    slam = _slam(smooth, footage, sweep.slam_pairs) if with_slam else {}
    return {
        "psnr": trials[clearest]["psnr"],
        "found": trials[most_tags]["found"],
        "corner_error_px": trials[most_tags]["corner_error_px"],
        "tracked": slam.get("tracked"),
        "ate": slam.get("ate"),
        "psnr_setting": clearest._asdict(),
        "tags_setting": most_tags._asdict(),
        "trials": [each._asdict() | figures for each, figures in trials.items()],
    }


def _score(images: Iterator[np.ndarray], footage: Footage, pairs: int) -> dict[str, Any]:
    scored = dict(islice(enumerate(images), SETTLING_PAIRS, SETTLING_PAIRS + pairs))
    inner = tuple(slice(round(MARGIN * n), -round(MARGIN * n)) for n in footage.lens.size[::-1])

    def likeness(sigma_px: float) -> float:
        return fmean(
            psnr(_smoothed(image, sigma_px)[inner], footage.truth(i)[inner])
            for i, image in scored.items()
        )

    best, sigma_px = max((likeness(each), each) for each in SMOOTHING_PX)
    tags = score_tags(
        (detect_tags(_smoothed(image, sigma_px)), footage.true_tags(i))
        for i, image in scored.items()
    )
    return {"smoothing_px": sigma_px, "psnr": best, **tags._asdict()}


def _smoothed(image: np.ndarray, sigma_px: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma_px) if sigma_px else image


def _slam(images: Iterator[np.ndarray], footage: Footage, pairs: int) -> dict[str, float]:
    """Every contender's SLAM is told what moves, so that only the images differ."""
    slam, stamps_ns = Slam(footage.lens), np.arange(pairs) * footage.rig.period_ns
    for index, image in enumerate(islice(images, pairs)):
        slam.track(image, int(stamps_ns[index]), moving=footage.moving(index))
    truth = Trajectory(stamps_ns, np.array([footage.world_from_camera(i) for i in range(pairs)]))
    accuracy = slam.trajectory().against(truth)
    return {"tracked": accuracy.tracked} | (
        {"ate": accuracy.ate_share} if np.isfinite(accuracy.ate_share) else {}
    )
