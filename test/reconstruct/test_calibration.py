"""What `calibrate` finds beyond the timing, which the command's tests cover."""

import pytest

from dualbr_ros import Rig, calibrate


@pytest.mark.parametrize(("gamma", "found"), [(1, 1), (2.2, 2)])
def test_a_linear_gs_camera_is_found_and_no_other(footage, gamma, found):
    scene = footage(gamma=gamma)
    keys = scene.rig.model_dump(exclude_unset=True)
    for view in ("gs", "rs"):
        keys[view].pop("gamma", None)
    rig = calibrate([scene.pair(index) for index in range(6)], Rig(**keys)).rig
    assert (rig.gs.gamma, rig.rs.gamma) == (found, 2)
