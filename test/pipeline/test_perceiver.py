from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial import KDTree

from dualbr_ros import InputError, Perceiver, Rig
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.perception.depth import CameraPose
from dualbr_ros.pipeline.stages import DepthStage, Observation
from dualbr_ros.simulate import Scenario, Simulator

SIZE = (320, 240)


@pytest.fixture(scope="module")
def run():
    scenario = Scenario(yaw_rate=1.0, pitch_rate=0.5)
    sim = Simulator(Rig.load("stereo"), scenario, size=SIZE, seed=6)
    frames = [(sim.stamp_ns(index), sim.instant(index)) for index in range(24)]
    return SimpleNamespace(
        rig=sim.rig, info=CameraInfo.pinhole(*SIZE, sim.intrinsics), frames=frames
    )


def test_a_stereo_rig_gives_its_scale_to_depth_poses_and_the_cloud(run):
    perceive = Perceiver(run.rig)
    for stamp_ns, it in run.frames:
        maps = SimpleNamespace(velocity=it.velocity, confidence=None, disparity=it.disparity)
        percept = perceive(it.image, stamp_ns, run.info, maps)
    assert percept.metric
    assert np.nanmedian(percept.depth / it.depth) == pytest.approx(1, abs=0.03)
    path, cloud = perceive.trajectory(), perceive.cloud()
    first = dict(run.frames)[path.stamps_ns[0]].world_from_camera
    travel_m = np.linalg.norm(it.world_from_camera[:3, 3] - first[:3, 3])
    assert np.linalg.norm(path.positions[-1] - path.positions[0]) == pytest.approx(
        travel_m, rel=0.05
    )
    world_from_map = first @ np.linalg.inv(path.map_from_camera[0])
    heights_m = cloud.points @ world_from_map[2, :3] + world_from_map[2, 3]
    assert (path.metric, cloud.metric) == (True, True)
    assert (abs(heights_m) < 0.15).mean() > 0.15  # the floor
    assert heights_m.min() > -0.4


def test_stamps_that_recur_leave_the_cloud_as_it_is(run):
    clouds = []
    for restart_ns in (10**18, 12 * run.rig.period_ns):
        perceive = Perceiver(run.rig)
        for stamp_ns, it in run.frames:
            maps = SimpleNamespace(velocity=it.velocity, confidence=None, disparity=it.disparity)
            perceive(it.image, stamp_ns % restart_ns, run.info, maps)
        clouds.append(perceive.cloud().points)
    for ours, theirs in (clouds, clouds[::-1]):
        assert np.mean(KDTree(theirs).query(ours)[0] < 0.3) > 0.9


def test_depth_starts_afresh_when_the_poses_change_their_unit(run):
    stage, lens = DepthStage(), Lens.from_info(run.info)
    for index, (stamp_ns, it) in enumerate(run.frames[:10]):
        unit, pose = (1, 5)[index >= 4], it.world_from_camera.copy()
        pose[:3, 3] *= unit
        found = stage(
            Observation(it.image, stamp_ns, lens, it.labels), CameraPose(pose, False, unit)
        )
        if index == 4:
            assert np.isnan(found.depth).all()
    assert np.nanmedian(found.depth / it.depth) == pytest.approx(5, rel=0.05)


def test_without_a_calibration_there_are_only_labels(run):
    perceive = Perceiver()
    for stamp_ns, it in run.frames[:6]:
        percept = perceive(it.image, stamp_ns, CameraInfo(*SIZE))
    assert percept.labels.any()
    assert (percept.depth, percept.world_from_camera) == (None, None)
    assert len(perceive.trajectory()) == len(perceive.cloud()) == 0
    with pytest.raises(InputError, match="uint8"):
        perceive(it.image / 255, stamp_ns)
