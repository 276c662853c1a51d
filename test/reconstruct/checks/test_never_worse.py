"""Over scenes, rigs and faults, a pair that is explained is no worse than its blurred input.

docs/checks.md lists what is left out here, as the images cannot show it.
"""

from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
import pytest

from dualbr_ros import Reconstructor
from dualbr_ros.reconstruct.findings import Cause

SLACK_DB = 0.5
PAIRS = 4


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
    in_time: bool = False  # if so, it shows only from one pair to the next


FAULTS = {
    "none": Fault(),
    "scan": Fault(
        rig=lambda rs: {"scan": "top_down" if rs.scan == "bottom_up" else "bottom_up"}, in_time=True
    ),
    "line delay halved": Fault(rig=lambda rs: {"line_delay": rs.line_delay / 2}),
    "line delay doubled": Fault(rig=lambda rs: {"line_delay": rs.line_delay * 2}),
    "start delay": Fault(rig=lambda rs: {"start_delay": 0.009}),
    "mirrored": Fault(rig=lambda rs: {"mirrored": True}),
    "exposure": Fault(scene={"exposures": (0.009,) * PAIRS}, in_time=True),
    "RS late": Fault(rs_of=lambda index: index - 1, in_time=True),
    "RS early": Fault(rs_of=lambda index: index + 1, in_time=True),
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
    "moving": [
        {"speed": 0.4, "scan": "bottom_up"},
        {"speed": 3},
        {"speed": 7},
        {"speed": 4, "disparity": 12},
        {"speed": 1.5, "wall": "stripes"},
    ],
}


def gains_db(scene, fault, preset):
    """For each pair, its solution, and by how much its frames beat its GS image."""
    rig = scene.rig.changed(rs=fault.rig(scene.rig.rs)) if fault.rig else scene.rig
    reconstruct = Reconstructor(rig, preset=preset, device="cpu")
    for index in range(PAIRS):
        gs, rs = scene.gs(fault.gs_of(index)), scene.rs(fault.rs_of(index))
        gs, rs = (
            spoil(it, index) if spoil else it for it, spoil in ((gs, fault.gs), (rs, fault.rs))
        )
        solution = reconstruct.estimate(gs, rs, scene.stamp_ns(index))
        times = solution.frame_times_ns(3)
        yield solution, scene.psnr(solution.render(times), times) - scene.psnr([gs] * 3, times)


@pytest.mark.parametrize("preset", ["realtime", "quality"])
@pytest.mark.parametrize("kind", SCENES)
@pytest.mark.parametrize("name", FAULTS)
def test_an_explained_pair_is_no_worse_than_its_blurred_input(footage, name, kind, preset):
    fault, random = FAULTS[name], np.random.default_rng(list(f"{name} {preset}".encode()))
    scenes = [each for each in SCENES[kind] if not (fault.in_time and "disparity" in each)]
    scene = footage(seed=random.integers(4), **random.choice(scenes), **fault.scene)
    for solution, gain_db in list(gains_db(scene, fault, preset))[fault.in_time :]:
        assert gain_db > -SLACK_DB or not solution.explained


@pytest.mark.parametrize("preset", ["realtime", "quality"])
@pytest.mark.parametrize("wall", ["texture", "checkers"])
def test_a_healthy_rig_gains_at_every_pair_with_no_alarm(footage, wall, preset):
    for solution, gain_db in gains_db(footage(seed=7, wall=wall, speed=2), Fault(), preset):
        assert (solution.explained, solution.findings) == (True, ())
        assert gain_db > 2


@pytest.mark.parametrize("speed", [0.2, 0.4])
def test_a_slow_turn_loses_nothing_to_the_refiner(footage, speed):
    assert min(gain for _, gain in gains_db(footage(seed=1, speed=speed), Fault(), "quality")) >= 0


@pytest.mark.parametrize("preset", ["realtime", "quality"])
@pytest.mark.parametrize(
    ("name", "scene", "cause"),
    [
        ("GS defocused", {"speed": 0}, Cause.DEFOCUS),
        ("RS defocused", {"speed": 0}, Cause.DEFOCUS),
        ("RS dirty", {"speed": 0}, Cause.DIRT),
        ("global reset", {}, Cause.SHADING),
        ("none", {"wall": "stripes", "seed": 5}, Cause.STRIPES),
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
        assert not solution.velocity.any()
