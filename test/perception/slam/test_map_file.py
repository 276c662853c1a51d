from pathlib import Path

import numpy as np
import pytest

from dualbr_ros import InputError
from dualbr_ros.perception.slam import Slam

# Saved by releases, in metres, from x = 0 along the shelves of seed 7. Version 2 has a second
# submap, of another place.
RELEASED = Path(__file__).with_name("map-version-1.npz")


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_map_opens_whole(tmp_path, version):
    path = RELEASED.with_name(f"map-version-{version}.npz")
    Slam(map_path=path).save_map(tmp_path / "again.npz")
    old, new = dict(np.load(path)), dict(np.load(tmp_path / "again.npz"))
    assert (old.pop("dualbr_map_version"), new["dualbr_map_version"]) == (version, 3)
    np.testing.assert_equal({name: new[name] for name in old}, old)
    assert len(np.unique(new["keyframe_submaps"])) == version
    assert not new["keyframe_ups"].any()


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_map_finds_the_camera_and_grows(stage, version):
    aisle = stage(7).shelves(4)
    path = RELEASED.with_name(f"map-version-{version}.npz")
    places_m = np.arange(0.5, 4, 0.25)
    run = aisle.run([aisle.pose(x) for x in places_m], slam=Slam(aisle.lens, path))
    assert len(run.slam.map.submaps) == version
    assert all(each.metric for each in run.estimates)
    assert -run.slam.trajectory().positions[:, 1] == pytest.approx(places_m, rel=0.03, abs=0.02)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("dualbr_map_version", lambda it: it + 1, "version 4, but this reads 1 to 3"),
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
