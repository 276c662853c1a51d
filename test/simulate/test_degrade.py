import cv2
import numpy as np
import pytest

from dualbr_ros.simulate.degrade import Degradation

IMAGE = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (128, 128), np.uint8), (0, 0), 1)


def test_by_default_nothing_changes(rig_with):
    assert (Degradation()(IMAGE, 0) == IMAGE).all()
    assert Degradation().delayed(rig_with()) == rig_with()


def test_a_shift_is_within_its_bound_and_fixed_for_a_seed():
    shifts = []
    for seed in range(12):
        degrade = Degradation(shift_px=6, seed=seed)
        assert (degrade(IMAGE, 0) == degrade(IMAGE, 1)).all()
        shifts.append(cv2.phaseCorrelate(np.float32(IMAGE), np.float32(degrade(IMAGE, 0)))[0])
    assert np.abs(shifts).max() < 6.3
    assert (np.ptp(shifts, axis=0) > 8).all()


@pytest.mark.parametrize("peak", [300, 800])
def test_low_light_darkens_and_adds_the_noise_of_that_many_photons(peak):
    grey = np.full((128, 128, 3), 128, np.uint8)
    first, second = (Degradation(peak=peak)(grey, index) for index in (0, 1))
    photons = first / 255 * peak
    assert 44 < first.mean() < 92
    assert photons.var() == pytest.approx(photons.mean(), rel=0.05)
    assert first.mean() == pytest.approx(second.mean(), abs=0.2)
    assert (first != second).mean() > 0.8


def test_a_delay_makes_every_row_late(rig_with):
    rigs = rig_with(), Degradation(delay_s=0.0018).delayed(rig_with())
    on_time, late = (rig.shutters(480)[1] for rig in rigs)
    assert (late.top, late.sweep) == pytest.approx((on_time.top + 0.0018, on_time.sweep))
