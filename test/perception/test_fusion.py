import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from dualbr_ros.perception.depth import CameraPose, Cloud, DepthFusion, DepthMap, fusion
from dualbr_ros.perception.slam import Trajectory


@pytest.fixture(scope="module")
def run(drive):
    return drive(16, yaw_rate=1.0, pitch_rate=0.5)


@pytest.fixture(scope="module")
def scenery(run):
    """The true points of what stands still, and their colours."""
    parts = []
    for _, it in run.frames:
        still = DepthMap(np.where(it.labels, np.nan, 1 / it.depth), True)
        points, colours = still.points(it.image, run.lens)
        pose = it.world_from_camera
        parts.append((points @ pose[:3, :3].T + pose[:3, 3], colours))
    points, colours = map(np.vstack, zip(*parts, strict=True))
    return KDTree(points[::3], balanced_tree=False), colours[::3]


@pytest.mark.parametrize("masked", [True, False])
def test_the_cloud_is_the_place_without_what_moves(run, scenery, masked):
    fuse = DepthFusion()
    for _, it in run.frames:
        depth, moving = DepthMap(1 / it.depth, True), it.labels if masked else None
        fuse.add(it.image, run.lens, depth, CameraPose(it.world_from_camera, depth.metric), moving)
    cloud = fuse.cloud()
    gaps_m, nearest = scenery[0].query(cloud.points, distance_upper_bound=0.3)
    assert len(cloud) > 10_000
    assert np.isinf(gaps_m).mean() < (0.001 if masked else 0.03)
    near = np.isfinite(gaps_m)
    assert np.median(abs(scenery[1][nearest[near]] - cloud.colours[near].astype(int))) < 10


def test_corrected_poses_bring_each_epoch_into_their_frame_and_unit(run, scenery):
    fuse, elsewhere = DepthFusion(), np.eye(4)
    elsewhere[:3, :3] = Rotation.from_rotvec([0.3, -1, 2]).as_matrix()
    for index, (_, it) in enumerate(run.frames):
        unit, pose = (0.2, 7.0)[index >= 8], elsewhere @ it.world_from_camera
        pose[:3, 3] *= unit
        depth = DepthMap(1 / (unit * it.depth), False)
        fuse.add(it.image, run.lens, depth, CameraPose(pose, depth.metric, unit, index), it.labels)
    stamps_ns, poses = zip(*((ns, it.world_from_camera) for ns, it in run.frames), strict=True)
    cloud = fuse.cloud(
        Trajectory(np.array(stamps_ns), np.array(poses), numbers=np.arange(len(poses)))
    )
    assert len(cloud) > 10_000
    assert np.isinf(scenery[0].query(cloud.points, distance_upper_bound=0.3)[0]).mean() < 0.001


def test_a_long_run_keeps_a_bounded_number_of_views_from_all_of_it(run, monkeypatch):
    monkeypatch.setattr(fusion, "MAX_VIEWS", 16)
    fuse, wall = DepthFusion(), DepthMap(np.full((240, 320), 0.1, np.float32), True)
    for index in range(60):
        pose = np.eye(4)
        pose[0, 3] = 0.4 * index
        fuse.add(run.frames[0][1].image, run.lens, wall, CameraPose(pose, wall.metric))
    points = fuse.cloud().points
    assert len(fuse._views) <= 16
    np.testing.assert_allclose(points[:, 2], 10, rtol=1e-4)
    assert np.histogram(points[:, 0], 6, (0, 24))[0].all()


@pytest.mark.parametrize("count", [0, 2])
def test_a_ply_file_holds_points_and_rgb(tmp_path, count):
    points, bgr = np.float32([[1, 2, 3], [-4, 5, 6.5]]), np.uint8([[255, 0, 10], [1, 2, 3]])
    Cloud(points[:count], bgr[:count]).save(tmp_path / "cloud.ply")
    header, body = (tmp_path / "cloud.ply").read_bytes().split(b"end_header\n")
    assert f"element vertex {count}\nproperty float x\n".encode() in header
    vertices = np.frombuffer(body, "<f4, <f4, <f4, u1, u1, u1").tolist()
    assert vertices == [(1, 2, 3, 10, 0, 255), (-4, 5, 6.5, 3, 2, 1)][:count]


def test_no_depth_gives_an_empty_cloud():
    assert not DepthFusion().cloud()
    assert not DepthFusion().cloud(Trajectory(np.zeros(0, int), np.zeros((0, 4, 4))))
