from pathlib import Path

import numpy as np
import pytest

from dualbr_ros import InputError
from dualbr_ros.perception.slam import Slam

# Saved by the first release, in metres, from x = 0 along the shelves of seed 7.
RELEASED = Path(__file__).with_name("map-version-1.npz")


def test_a_map_of_version_1_opens_whole(tmp_path):
    Slam(map_path=RELEASED).save_map(tmp_path / "again.npz")
    old, new = dict(np.load(RELEASED)), dict(np.load(tmp_path / "again.npz"))
    assert (old.pop("dualbr_map_version"), new.pop("dualbr_map_version")) == (1, 2)
    assert not new.pop("keyframe_submaps").any()
    np.testing.assert_equal(new, old)


def test_a_map_of_version_1_finds_the_camera_and_grows(stage):
    aisle = stage(7).shelves(4)
    places_m = np.arange(0.5, 4, 0.25)
    run = aisle.run([aisle.pose(x) for x in places_m], slam=Slam(aisle.lens, RELEASED))
    assert run.slam.map.submaps == [0]
    assert all(each.metric for each in run.estimates)
    assert -run.slam.trajectory().positions[:, 1] == pytest.approx(places_m, rel=0.03, abs=0.02)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("dualbr_map_version", lambda it: it + 1, "version 3, but this reads 1 to 2"),
        ("keyframe_submaps", lambda it: it + 1, "does not name the first keyframe"),
        ("keyframe_submaps", lambda it: np.arange(len(it), dtype=it.dtype), "in two submaps"),
        ("feature_landmarks", lambda it: it + 10**6, "a landmark that is not there"),
    ],
)
def test_a_damaged_map_is_named(tmp_path, name, change, message):
    Slam(map_path=RELEASED).save_map(path := tmp_path / "map.npz")
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {name: change(arrays[name])})
    with pytest.raises(InputError, match=message):
        Slam(map_path=path)


def test_a_cut_off_map_is_named(tmp_path):
    (tmp_path / "map.npz").write_bytes(RELEASED.read_bytes()[:5000])
    with pytest.raises(InputError, match="not a SLAM map, or a damaged one"):
        Slam(map_path=tmp_path / "map.npz")
