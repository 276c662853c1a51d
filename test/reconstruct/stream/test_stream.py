"""Which frames a stream gives, under which stamps and origins."""

import gc
import weakref
from fractions import Fraction

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dualbr_ros import InputError, Reconstructor, Stream
from dualbr_ros.reconstruct.stream.frames import BATCH
from dualbr_ros.simulate import Simulator

MS = 10**6
TINY = (32, 40, 3)


def stamps_ms(frames):
    return [frame.stamp_ns / MS for frame in frames]


def origins(frames):
    return "".join(frame.origin[0] for frame in frames)


@pytest.mark.parametrize("preset", ["quality", "realtime"])
def test_simulated_pairs_become_frames_that_are_sharper_than_the_gs_image(reconstruct, preset):
    sim = Simulator(reconstruct.rig, size=(192, 144), seed=3)
    stream = Stream(Reconstructor(sim.rig, preset=preset), rate=500)
    first, second = (list(stream.push(sim.gs(i), sim.rs(i), sim.stamp_ns(i))) for i in (0, 1))
    assert stamps_ms(first + second) == list(range(1, 68, 2))
    assert origins(first + second) == "e" * 9 + "b" * 16 + "e" * 9
    blurred = cv2.PSNR(sim.gs(0), sim.instant(0).image)
    for frame in second[:16:5]:
        assert cv2.PSNR(frame.image, sim.instant(0, frame.stamp_ns / MS / 18).image) > blurred + 2


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    rate=st.floats(0.5, 1000),
    start=st.sampled_from([0, 1_800_000_000 * 10**9]),
    pairs=st.lists(st.tuples(st.integers(1, 500 * MS), st.floats(0.001, 0.05)), max_size=5),
)
def test_every_frame_comes_once_and_as_soon_as_it_is_due(world, reconstruct, rate, start, pairs):
    stream, scene = Stream(reconstruct, rate), world(shape=TINY)
    stamp, end, stamps = start, 0, []

    half_ns = round(10**9 / Fraction(rate) / 2)
    origin = start if half_ns <= 18 * MS else start + 9 * MS - half_ns

    def due(k):
        return origin + Fraction(2 * k + 1, 2) * 10**9 / Fraction(rate)

    for step, exposure in [(0, 0.018), *pairs]:
        stamp += step
        end = max(end, stamp + round(exposure * 1e9))
        stamps += [f.stamp_ns for f in stream.add(scene.solution(stamp, exposure, explained=False))]
        assert due(len(stamps) - 1) <= end < due(len(stamps))
    assert stamps == [round(due(k)) for k in range(len(stamps))]


@pytest.mark.parametrize(
    ("next_ms", "expected"),
    [(1500, range(1025, 1518, 10)), (1501, [1506, 1516]), (997, [1002, 1012]), (1000, [])],
    ids=["bridged", "too late", "step back", "repeated"],
)
def test_the_clock_starts_again_only_after_a_long_gap_or_a_step_back(
    world, reconstruct, next_ms, expected
):
    stream, scene = Stream(reconstruct, 100), world(shape=TINY)
    stream.add(scene.solution(1000 * MS))
    assert stamps_ms(stream.add(scene.solution(next_ms * MS))) == list(expected)


def test_a_stream_at_the_cameras_rate_gives_the_measured_frames(world, reconstruct):
    stream, scene = Stream(reconstruct, 20), world(shape=TINY)
    frames = [frame for ms in (0, 50, 100) for frame in stream.add(scene.solution(ms * MS))]
    assert (stamps_ms(frames), origins(frames)) == ([9, 59, 109], "eee")


def test_the_origins_follow_the_exposure_of_each_pair(world, reconstruct):
    stream, scene = Stream(reconstruct, 100), world(shape=TINY)
    pairs = (0, 0.02), (50, 0.004), (100, 0.05), (150, 0.05), (198, 0.03)
    given = [origins(stream.add(scene.solution(ms * MS, exposure))) for ms, exposure in pairs]
    assert given == ["ee", "bbb", "bbbbbeeeee", "eeeee", "eee"]


def test_around_an_unexplained_pair_the_frames_repeat_its_gs_image(world, reconstruct):
    scene = world(shape=TINY)
    solutions = [scene.solution(i * 50 * MS, explained=i not in (1, 2)) for i in range(5)]
    stream = Stream(reconstruct, 100)
    frames = [frame for solution in solutions for frame in stream.add(solution)]
    assert origins(frames) == "ee" + "f" * 13 + "eebbbee"
    for frame in frames[2:15]:
        nearest = solutions[1 if frame.stamp_ns < 84 * MS else 2]
        assert np.array_equal(frame.image, nearest.measurement.gs)

    skipping = Stream(Reconstructor(reconstruct.rig, skip_unexplained=True), 100)
    kept = [frame for solution in solutions for frame in skipping.add(solution)]
    assert stamps_ms(kept) == stamps_ms(frames[:2] + frames[15:])


@pytest.mark.parametrize("shape", [(48, 32, 3), (32, 40), (32, 40, 1)])
def test_the_clock_runs_on_through_a_change_of_format(world, reconstruct, shape):
    stream = Stream(reconstruct, 100)
    stream.add(world(shape=TINY).solution(0))
    frames = [f for ms in (50, 100) for f in stream.add(world(shape=shape).solution(ms * MS))]
    assert stamps_ms(frames) == list(range(25, 118, 10))
    assert origins(frames) == "fffeebbbee"
    assert {frame.image.shape for frame in frames} == {shape}


def test_frames_are_drawn_only_when_read_and_a_few_at_a_time(world, reconstruct):
    stream, scene = Stream(reconstruct, 1000), world(shape=TINY)
    stream.add(scene.solution(0))
    frames = stream.add(scene.solution(50 * MS, exposure=0.05))
    assert (len(frames), scene.drawn) == (82, [])
    assert len(list(frames)) == 82
    assert max(scene.drawn) == BATCH


def test_frames_are_the_same_whenever_and_however_they_are_read(world, reconstruct):
    stream, scene = Stream(reconstruct, 200), world()
    frames = [stream.add(scene.solution(ms * MS)) for ms in (0, 50)][-1]
    early = list(frames)
    copies = [frame.image.copy() for frame in early]
    list(stream.add(scene.solution(100 * MS)))
    for late in (early, frames, [frames[k] for k in range(10)], [*frames[:3], *frames[3:]]):
        assert np.array_equal([frame.image for frame in late], copies)


def test_only_the_last_solution_is_kept(world, reconstruct):
    stream, scene, alive = Stream(reconstruct, 100), world(shape=TINY), weakref.WeakSet()
    for ms in range(0, 250, 50):
        alive.add(solution := scene.solution(ms * MS))
        list(stream.add(solution))
    gc.collect()
    assert len(alive) == 1


def test_a_refused_pair_is_bridged_like_a_lost_one(world, reconstruct):
    stream, scene = Stream(reconstruct, 100), world(shape=TINY)
    stream.add(scene.solution(0))
    with pytest.raises(InputError, match="uint8"):
        stream.push(np.zeros(TINY), np.zeros(TINY), 50 * MS)
    assert origins(stream.add(scene.solution(100 * MS))) == "b" * 8 + "ee"


@pytest.mark.parametrize("rate", [0, -5, 1000.1, float("nan"), float("inf"), "500", None])
def test_a_bad_rate_is_refused(reconstruct, rate):
    with pytest.raises(InputError, match="at most 1000 frames a second"):
        Stream(reconstruct, rate)
