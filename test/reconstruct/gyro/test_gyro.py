import threading

import cv2
import numpy as np
import pytest

from dualbr_ros import InputError, Rig
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.reconstruct.gyro import buffer
from dualbr_ros.reconstruct.gyro.optics import after_turn, turn_between
from dualbr_ros.reconstruct.gyro.prior import prior_of
from dualbr_ros.reconstruct.gyro.turn import Turn
from dualbr_ros.reconstruct.measurement import Measurement
from dualbr_ros.simulate import Scenario, Simulator

MS = 1_000_000


def stamps_in(samples):
    return samples.around(-(2**62), 2**62)[0].tolist()


def test_stragglers_are_sorted_in_and_a_step_back_starts_again():
    samples = buffer.GyroBuffer()
    for ms in (1000, 1002, 1001, 1002):
        samples.add(ms * MS, (ms, 0, 0))
    stamps, rates = samples.around(0, 2000 * MS)
    assert (stamps // MS).tolist() == rates[:, 0].tolist() == [1000, 1001, 1002]
    samples.add(5, np.zeros(3))
    assert stamps_in(samples) == [5]


@pytest.mark.parametrize(
    "sample",
    [
        (0, (0, np.nan, 0)),
        (0, (np.inf, 0, 0)),
        (0, (1, 2)),
        (0, None),
        (np.nan, (0, 0, 0)),
        (2**70, (0, 0, 0)),
    ],
)
def test_a_bad_sample_is_refused_and_leaves_nothing(sample):
    samples = buffer.GyroBuffer()
    with pytest.raises(InputError):
        samples.add(*sample)
    assert stamps_in(samples) == []


def test_the_buffer_is_bounded_and_whole_while_another_thread_fills_it(monkeypatch):
    monkeypatch.setattr(buffer, "MAX_SAMPLES", 64)
    samples = buffer.GyroBuffer()
    filling = threading.Thread(
        target=lambda: [samples.add(k, (k / 8, 0, 1)) for k in range(20_000)]
    )
    filling.start()
    while filling.is_alive():
        stamps, rates = samples.around(0, 20_000)
        assert len(stamps) <= 64
        assert (stamps == 8 * rates[:, 0]).all()
    assert stamps_in(samples)[-56:] == list(range(19_944, 20_000))


def test_samples_cover_a_span_only_without_a_dropout():
    stamps = np.delete(np.arange(100), range(60, 70)) * MS
    turn = Turn(stamps, np.zeros((90, 3)))
    spans = [(-1, 59), (70, 100), (-2, 10), (90, 101), (50, 61), (62, 64)]
    assert [turn.covers(a * MS, b * MS) for a, b in spans] == [True] * 2 + [False] * 4
    assert not Turn(stamps[:5] * 50, np.zeros((5, 3))).covers(60 * MS, 80 * MS)


def simulated(**scenario):
    scenario = Scenario(gyro_noise=0, gyro_bias=0, objects=0, **scenario)
    sim = Simulator(Rig.load("sim"), scenario, size=(64, 48))
    stamps, rates = zip(*(each for index in range(5) for each in sim.gyro(index)), strict=True)
    return sim, Turn(np.array(stamps), np.array(rates))


@pytest.mark.parametrize("gyro_hz", [400, 1000])
def test_the_integral_is_the_true_turn_through_a_tumble_and_a_shake(gyro_hz):
    sim, turn = simulated(roll_rate=8, vibration_rad=0.005, gyro_hz=gyro_hz)
    origin, phases = sim.instant(1, 0).world_from_camera[:3, :3], np.linspace(-2, 8, 23)
    poses = [origin.T @ sim.instant(1, phase).world_from_camera[:3, :3] for phase in phases]
    true = np.array([cv2.Rodrigues(pose)[0].ravel() for pose in poses])
    assert turn.since(sim.stamp_ns(1), phases * 0.018) == pytest.approx(true, abs=3e-4)


def test_the_prior_moves_the_image_as_the_turn_does():
    sim, turn = simulated(vibration_rad=0.005)
    rig = sim.calibrated_rig
    lens, image = rig.gs.lens.as_lens(), np.zeros((48, 64), np.uint8)
    prior = prior_of(turn, lens, measurement := Measurement(image, image, sim.stamp_ns(1), rig))
    phases, point = np.linspace(*measurement.span, 65) - 0.5, np.array([[4.5 / 16, 3.5 / 12]])
    turns = turn.since(sim.stamp_ns(1) + 9 * MS, phases * 0.018)
    true = np.concatenate([after_turn(lens, point, each) for each in turns])
    ours = prior.velocity[:, 3, 4] * phases[:, None] + prior.shake.T
    assert np.ptp(prior.shake) > 0.003
    assert np.ptp(true - ours, axis=0).max() < 0.001


@pytest.mark.parametrize(
    ("model", "d"), [("plumb_bob", (-0.2, 0.04, 0, 0, 0)), ("equidistant", (0.02, 0, 0, 0))]
)
def test_a_turn_is_found_again_through_a_lens_despite_a_moving_thing(model, d):
    lens, random = (
        Lens((400, 0, 320, 0, 400, 240, 0, 0, 1), (640, 480), model, d),
        np.random.default_rng(0),
    )
    before, rotation = random.uniform(0.2, 0.8, (40, 2)), (0.1, -0.15, 0.2)
    after = after_turn(lens, before, rotation)
    after[:8] += 0.05
    assert turn_between(lens, before, after)[0] == pytest.approx(rotation, abs=0.004)
