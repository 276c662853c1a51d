import threading

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dualbr_ros import InputError
from dualbr_ros.imaging.inertial import GRAVITY, Fault, ImuBuffer, Signal, buffer
from dualbr_ros.imaging.rig import Imu

MS = 1_000_000
START = 1_700_000_000 * 10**9
STAMPS = START + MS * np.arange(1000)
SPAN = START + 400 * MS, START + 600 * MS
PHASES = np.arange(1000)[:, None] * [0.11, 0.83, 0.031] + [0, 1, 2]
SHAKE = [3, 9, 1] * np.sin(PHASES) + np.random.default_rng(0).normal(0, 0.003, (1000, 3))


def filled(stamps=STAMPS, rates=SHAKE, mounting=None):
    imu = ImuBuffer(mounting)
    for sample in zip(stamps, rates, strict=True):
        imu.add_gyro(*sample)
    return imu


def turned(imu):
    rates = imu.rates(*SPAN)
    assert rates.fault(*SPAN) is None
    return rates.rotations(SPAN[0], np.linspace(0, 0.2, 50))


def changed(values, where, to):
    values = values.copy()
    values[where] = to
    return values


SHUFFLED = np.argsort(np.arange(1000) + np.random.default_rng(1).uniform(0, 3, 1000))
LATE_BATCH = np.r_[:480, 500:520, 480:500, 520:1000]
JITTER = np.arange(1000) % 4 * 3000


@pytest.mark.parametrize(
    ("stamps", "rates"),
    [
        pytest.param(STAMPS[SHUFFLED], SHAKE[SHUFFLED], id="out of order"),
        pytest.param(STAMPS[LATE_BATCH], SHAKE[LATE_BATCH], id="a late batch"),
        pytest.param(STAMPS.repeat(2), SHAKE.repeat(2, axis=0), id="twice"),
        pytest.param(STAMPS[3::4].repeat(4), SHAKE, id="bursts"),
        pytest.param(STAMPS[19::20].repeat(20), SHAKE, id="long bursts"),
        pytest.param(STAMPS[3::4].repeat(4) + JITTER - 9000, SHAKE, id="bursts µs apart"),
        pytest.param(np.r_[STAMPS + 60_000 * MS, STAMPS], np.r_[-SHAKE, SHAKE], id="restart"),
    ],
)
def test_samples_that_all_arrive_give_the_same_rotation(stamps, rates):
    assert turned(filled(stamps, rates)) == pytest.approx(turned(filled()), abs=1e-4)


@pytest.mark.parametrize(
    ("stamp", "rate"),
    [
        *((STAMPS[450], rate) for rate in (np.nan, np.inf, 3e5, (35, -35, 20), (0, 0, 8))),
        *((stamp, SHAKE[450]) for stamp in (0, STAMPS[550] + 7, START + 4000 * MS, 2**63 - 1)),
    ],
)
def test_a_wild_value_or_stamp_costs_only_that_sample(stamp, rate):
    imu = filled(changed(STAMPS, 450, stamp), changed(SHAKE, 450, rate))
    without = filled(np.delete(STAMPS, 450), np.delete(SHAKE, 450, axis=0))
    assert turned(imu) == pytest.approx(turned(without))


@pytest.mark.parametrize("sample", [(0, (1, 2)), (0, None), (np.nan, (0, 0, 0))])
def test_what_is_no_sample_is_refused(sample):
    with pytest.raises(InputError, match="three numbers"):
        ImuBuffer().add_gyro(*sample)


@pytest.mark.parametrize(
    ("stamps", "rates", "fault", "words"),
    [
        (STAMPS + 37_400 * MS, SHAKE, Fault.AHEAD, "37.0 s ahead"),
        (STAMPS - 2399 * MS, SHAKE, Fault.STOPPED, "2.0 s old"),
        (STAMPS[:581], SHAKE[:581], Fault.LATE, "0.020 s"),
        (np.delete(STAMPS, np.s_[500:510]), SHAKE[10:], Fault.GAPS, "gaps"),
        (STAMPS, SHAKE.clip(-4.36, 4.36), Fault.CLIPPED, "range"),
    ],
)
def test_a_fault_is_named(stamps, rates, fault, words):
    signal = filled(stamps, rates).rates(*SPAN)
    assert signal.fault(*SPAN) is fault
    assert words in signal.explain(fault, *SPAN)


def test_a_steady_turn_does_not_clip_and_zeros_are_no_gyro():
    steady = turned(filled(rates=np.tile([0, 0, 3.0], (1000, 1))))
    assert steady[-1] == pytest.approx([0, 0, 0.6])
    assert filled(rates=0 * SHAKE).rates(*SPAN) is None


@pytest.mark.parametrize("unit", [1, GRAVITY])
def test_forces_come_in_metres_in_the_cameras_axes_and_on_its_clock(unit):
    imu = ImuBuffer(Imu(rotation=((0, -1, 0), (1, 0, 0), (0, 0, 1)), time_offset=0.01))
    for index, stamp in enumerate(STAMPS):
        imu.add_accel(stamp, np.array([9.8, 0, index / 1000]) / unit)
    assert imu.forces(*SPAN).at(START, [0.51])[0] == pytest.approx([0, 9.8, 0.5])


@pytest.mark.parametrize("forces", [SHAKE / 100, np.tile([0, 0, 9.81], (1000, 1))])
def test_an_accelerometer_without_gravity_or_a_made_up_one_is_none(forces):
    imu = ImuBuffer()
    for sample in zip(STAMPS, forces, strict=True):
        imu.add_accel(*sample)
    assert imu.forces(*SPAN) is None


def test_the_rotation_of_a_coning_motion_is_the_true_one():
    def truth(seconds):
        return Rotation.from_rotvec(0.3 * np.sin(seconds[:, None] * [20, 31, 7] + [0, 1, 2]))

    seconds, wanted = np.arange(1000) / 1000, np.linspace(-0.2, 0.3, 11)
    rates = (truth(seconds - 1e-6).inv() * truth(seconds + 1e-6)).as_rotvec() / 2e-6
    found = Signal(STAMPS, rates + 0.1).less(0.1).rotations(STAMPS[500], wanted)
    true = truth(np.array([0.5])).inv() * truth(0.5 + wanted)
    assert found == pytest.approx(true.as_rotvec(), abs=1e-4)


def test_the_buffer_is_bounded_and_whole_while_another_thread_fills_it(monkeypatch):
    monkeypatch.setattr(buffer, "MAX_SAMPLES", 64)
    imu = ImuBuffer()
    filling = threading.Thread(
        target=lambda: [imu.add_gyro(k, (k / 8, 0, 1)) for k in range(20_000)]
    )
    filling.start()
    while filling.is_alive():
        if rates := imu.rates(0, 20_000):
            assert (8 * rates.values[:, 0]).tolist() == rates.stamps_ns.tolist()
    assert 56 <= len(imu.rates(0, 20_000).stamps_ns) <= 64
