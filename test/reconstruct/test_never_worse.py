"""Over scenes, rigs and faults, no frame is worse than the GS image, and blurred pairs gain."""

from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
import pytest

from dualbr_ros import Reconstructor
from dualbr_ros.reconstruct.findings import Cause

SLACK_DB = 1.0
CLEAN_DB = 40  # above which no loss is visible
PAIRS = 5


def defocused(sigma):
    def spoil(image, _):
        light = cv2.GaussianBlur(np.float32(image) ** 2, None, sigma)
        noise = np.random.default_rng(int(image.sum())).normal(0, 1.3, image.shape)
        return (np.sqrt(light) + noise).round().clip(0, 255).astype(np.uint8)

    return spoil


def lit(gain):
    def spoil(image, index):
        y, x = np.indices(image.shape) / np.reshape(image.shape, (2, 1, 1))
        return (image * np.sqrt(gain(x, y, index))).round().clip(0, 255).astype(np.uint8)

    return spoil


def spot(x, y, _):
    return 1 - 0.85 * np.exp(-((np.hypot(x - 0.6, y - 0.4) / 0.09) ** 4))


@dataclass(frozen=True)
class Fault:
    gs: Any = None  # what happens to an image, given its pair's number too
    rs: Any = None
    gs_of: Any = int  # which exposure's image a pair gets
    rs_of: Any = int
    rig: Any = None  # the wrong keys of the rig file's `rs`, given the right ones
    scene: dict = field(default_factory=dict)
    shows_from: int = 0  # the pair; until then the images cannot tell it from a healthy rig


FAULTS = {
    "none": Fault(),
    "scan": Fault(
        rig=lambda rs: {"scan": "top_down" if rs.scan == "bottom_up" else "bottom_up"}, shows_from=1
    ),
    "line delay halved": Fault(rig=lambda rs: {"line_delay": rs.line_delay / 2}, shows_from=3),
    "line delay doubled": Fault(rig=lambda rs: {"line_delay": rs.line_delay * 2}, shows_from=3),
    "start delay": Fault(rig=lambda rs: {"start_delay": 0.009}),
    "start delay of an exposure": Fault(rig=lambda rs: {"start_delay": 0.018}, shows_from=1),
    "mirrored": Fault(rig=lambda rs: {"mirrored": True}),
    "exposure": Fault(scene={"exposures": (0.009,) * PAIRS}, shows_from=1),
    "RS late": Fault(rs_of=lambda index: index - 1, shows_from=1),
    "RS early": Fault(rs_of=lambda index: index + 1, shows_from=1),
    "RS frozen": Fault(rs_of=lambda index: 0),
    "GS frozen": Fault(gs_of=lambda index: 0),
    "RS defocused": Fault(rs=defocused(2)),
    "RS soft": Fault(rs=defocused(0.7)),
    "GS defocused": Fault(gs=defocused(2)),
    "GS soft": Fault(gs=defocused(0.7)),
    "RS dirty": Fault(rs=lit(spot)),
    "GS dirty": Fault(gs=lit(spot)),
    "RS covered": Fault(rs=lit(lambda x, y, _: 1e-4)),
    "RS half covered": Fault(rs=lit(lambda x, y, _: np.where(x < 0.5, 1e-3, 1))),
    "RS overexposed": Fault(rs=lit(lambda x, y, _: 4)),
    "flicker": Fault(rs=lit(lambda x, y, index: 1 + 0.28 * np.sin(10 * y + 2 * index))),
    "global reset": Fault(rs=lit(lambda x, y, _: 0.25 + y)),
}


SCENES = {
    "still": [{"wall": wall, "speed": 0} for wall in ("texture", "stripes", "checkers")],
    "stopping": [{"speed": 3, "stops": 0.08}],
    "moving": [
        {"speed": 0.4, "scan": "bottom_up"},
        {"speed": 3},
        {"speed": 7},
        {"speed": 4, "disparity": 12},
        {"speed": 0.5, "disparity": 12},
        {"speed": 1.5, "wall": "stripes"},
    ],
}


# The most dB that a pair may lose where a wrong timing meets stripes, as docs/checks.md says.
LOSSES = {
    (name, "moving"): 6 for name in ("start delay of an exposure", "line delay halved", "exposure")
}


def gains_db(scene, fault, preset, enough_db=np.inf, pairs=PAIRS):
    """For each pair, its solution, and by how much its frames beat its GS image, or enough."""
    rig = scene.rig.changed(rs=fault.rig(scene.rig.rs)) if fault.rig else scene.rig
    reconstruct = Reconstructor(rig, preset=preset, device="cpu")
    for index in range(pairs):
        gs, rs = scene.gs(fault.gs_of(index)), scene.rs(fault.rs_of(index))
        gs, rs = (
            spoil(it, index) if spoil else it for it, spoil in ((gs, fault.gs), (rs, fault.rs))
        )
        solution = reconstruct.estimate(gs, rs, scene.stamp_ns(index))
        times = solution.frame_times_ns(3)
        blurred_db = min(scene.psnr([gs] * 3, times), enough_db)
        yield solution, scene.psnr(solution.render(times), times) - blurred_db


@pytest.mark.parametrize("kind", SCENES)
@pytest.mark.parametrize("name", FAULTS)
def test_under_a_fault_no_pair_is_worse_than_its_blurred_input(footage, name, kind):
    fault, random = FAULTS[name], np.random.default_rng(list(f"{name} {kind}".encode()))
    scene = footage(seed=random.integers(4), **random.choice(SCENES[kind]), **fault.scene)
    preset = random.choice(["realtime", "realtime", "quality"])
    gains = [gain for _, gain in gains_db(scene, fault, preset, CLEAN_DB)]
    assert min(gains[fault.shows_from :]) > -LOSSES.get((name, kind), SLACK_DB)


@pytest.mark.parametrize("seed", range(64))
def test_at_any_exposure_phase_and_field_of_view_no_frame_loses_and_blur_gains(footage, seed):
    random = np.random.default_rng(seed)
    exposures = tuple(np.exp(random.uniform(np.log(0.0005), np.log(0.035), 3)).round(4))
    scene = footage(
        seed=seed % 4,
        speed=random.choice([0, 0.3, 1.5, 3, 5]),
        swing_hz=random.uniform(0.5, 3),
        scan=random.choice(["top_down", "bottom_up"]),
        exposures=exposures,
        row_exposure=random.choice([0.0005, 0.002, 0.004]),
        rs_lag=random.uniform(-0.02, 0.015),
        rs_slip=0.002,
        rs_zoom=random.choice([0.75, 1, 1.4]),
        gamma=random.choice([1, 2.2, 2.2]),
    )
    preset = "realtime" if seed % 4 else "quality"
    reconstruct = Reconstructor(scene.rig, preset=preset, frames=3, device="cpu")
    for index, exposure in enumerate(exposures):
        moment, gs = reconstruct(*scene.pair(index), **scene.timing(index)), scene.gs(index)
        assert moment.times[1] == scene.stamp_ns(index) + round(exposure * 5e8)
        ours, theirs = (
            np.array([scene.psnr([x], [ns]) for x, ns in zip(frames, moment.times, strict=True)])
            for frames in (moment.frames, [gs] * 3)
        )
        assert (ours - theirs.clip(max=CLEAN_DB)).min() > -1.5
        if theirs[1] < 30 and exposure > 3 * scene.row_exposure:
            assert (ours - theirs).min() > 0
            assert (ours - theirs).max() > 1


@pytest.mark.parametrize("preset", ["realtime", "quality"])
@pytest.mark.parametrize("wall", ["texture", "checkers"])
def test_a_healthy_rig_gains_at_every_pair_with_no_alarm(footage, wall, preset):
    for solution, gain_db in gains_db(footage(seed=7, wall=wall, speed=2), Fault(), preset):
        assert (solution.explained, solution.findings) == (True, ())
        assert gain_db > 2


@pytest.mark.parametrize("name", ["RS late", "RS early"])
def test_a_wrong_partner_in_a_slow_pan_is_named_and_stays_so(footage, name):
    scene = footage(seed=1, speed=0.4, scan="bottom_up")
    for solution, _ in list(gains_db(scene, FAULTS[name], "realtime", pairs=12))[2:]:
        assert [finding.cause for finding in solution.findings] == [Cause.STAMP_OFFSET]


@pytest.mark.parametrize("speed", [1.2, 3])
@pytest.mark.parametrize("shift", [(5, -3), (-10, 6)])
def test_cameras_that_point_apart_gain_from_the_first_pair(footage, shift, speed):
    def shifted(image, _):
        matrix = np.c_[np.eye(2), shift]
        return cv2.warpAffine(image, matrix, image.shape[::-1], borderMode=cv2.BORDER_REFLECT)

    for solution, gain_db in gains_db(footage(seed=2, speed=speed), Fault(rs=shifted), "realtime"):
        assert (solution.exposure, solution.findings) == (0.018, ())
        assert gain_db > 4


@pytest.mark.parametrize("speed", [0.2, 0.4])
def test_a_slow_turn_loses_nothing_to_the_refiner(footage, speed):
    assert min(gain for _, gain in gains_db(footage(seed=1, speed=speed), Fault(), "quality")) >= 0


@pytest.mark.parametrize("preset", ["realtime", "quality"])
@pytest.mark.parametrize(
    ("name", "scene", "cause"),
    [
        ("GS defocused", {"speed": 0}, Cause.DEFOCUS),
        ("RS defocused", {"speed": 0}, Cause.DEFOCUS),
        ("RS defocused", {"speed": 3}, Cause.DEFOCUS),
        ("global reset", {}, Cause.SHADING),
    ],
)
def test_a_fault_is_named(footage, name, scene, cause, preset):
    *_, (solution, _) = gains_db(footage(**scene), FAULTS[name], preset)
    assert [finding.cause for finding in solution.findings] == [cause]


@pytest.mark.parametrize("preset", ["realtime", "quality"])
@pytest.mark.parametrize("wall", ["stripes", "checkers"])
def test_a_still_pattern_has_no_velocity(footage, wall, preset):
    for solution, _ in gains_db(footage(wall=wall, speed=0), Fault(), preset):
        assert solution.explained
        assert np.abs(solution.velocity).max() * solution.exposure < 0.5
