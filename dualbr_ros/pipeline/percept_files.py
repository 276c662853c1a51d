"""Where a recording's percepts go: a folder of files, or a bag with the live graph's topics."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.perception.depth import Cloud, DepthMap, DepthPainter
from dualbr_ros.perception.segmentation import overlay
from dualbr_ros.pipeline.perceiver import Perceiver, Percept
from dualbr_ros.pipeline.stages import UNSCALED
from dualbr_ros.recordings.bags import geometry
from dualbr_ros.recordings.bags.messages import header
from dualbr_ros.recordings.bags.writer import GS_FRAME, BagWriter
from dualbr_ros.recordings.camera import CameraImage

POINT_STRIDE = 4  # pixels from one of `depth/points` to the next

Seen = Iterable[tuple[CameraImage, Percept]]


def write_folder(path: Path, seen: Seen, perceiver: Perceiver) -> Cloud:
    """Fill an empty folder, and return the cloud that went into it."""
    for name in ("labels", "depth"):
        (path / name).mkdir()
    with (path / "frames.csv").open("w") as table:
        print("name,stamp_ns,depth_unit", file=table)
        for number, (frame, percept) in enumerate(seen):
            name, unit = f"{number:09d}", "m" if percept.metric else "arbitrary"
            files = f"labels/{name}.png", f"depth/{name}.tiff"
            for file, values in zip(files, _maps(percept), strict=True):
                (path / file).write_bytes(cv2.imencode(Path(file).suffix, values)[1].tobytes())
            print(name, frame.stamp_ns, unit * (percept.depth is not None), sep=",", file=table)
    perceiver.trajectory().write_tum(path / "trajectory.txt")
    cloud = perceiver.cloud()
    cloud.save(path / "cloud.ply")
    if grid := perceiver.grid():
        grid.save(path / "grid.yaml")
    return cloud


def write_bag(path: Path, seen: Seen, perceiver: Perceiver) -> Cloud:
    """Write an MCAP file that ends with the path and the maps, and return the dense cloud."""
    paint, stamp_ns, recorded_ns = DepthPainter(), 0, 0
    with BagWriter(path) as bag:
        for frame, percept in seen:
            stamp_ns, camera = frame.stamp_ns, frame.frame_id.lstrip("/") or GS_FRAME
            recorded_ns = stamp_ns if frame.recorded_ns is None else frame.recorded_ns
            bag.write_image("mid", frame.image, stamp_ns, camera, frame.camera_info, recorded_ns)
            head = header(stamp_ns, camera)
            for topic, values in _images(frame, percept, paint).items():
                bag.write_array(f"/dualbr/{topic}", values, head, recorded_ns)
            if percept.estimate and frame.camera_info:
                bag.write_info("/dualbr/depth/camera_info", frame.camera_info, head, recorded_ns)
            for topic, message in _geometry(frame, percept, camera):
                bag.write_message(topic, message, recorded_ns)
        trajectory, cloud = perceiver.trajectory(), perceiver.cloud()
        head = header(stamp_ns, "map" + UNSCALED * (not trajectory.metric))
        if len(trajectory):
            for topic, message in {
                "slam/path": geometry.path(head, trajectory.stamps_ns, trajectory.map_from_camera),
                "slam/points": geometry.point_cloud(head, perceiver.slam.points()),
                "depth/cloud": geometry.point_cloud(head, cloud.points, cloud.colours),
            }.items():
                bag.write_message(f"/dualbr/{topic}", message, recorded_ns)
        if grid := perceiver.grid():
            message = geometry.occupancy_grid(head, grid.cells, grid.cell_m, grid.origin_m)
            bag.write_message("/dualbr/depth/grid", message, recorded_ns)
    return cloud


def _maps(percept: Percept) -> tuple[np.ndarray, np.ndarray]:
    assert percept.labels is not None, "`perceive` always segments"
    unknown = np.full(percept.labels.shape, np.nan, np.float32)
    return percept.labels, unknown if percept.depth is None else percept.depth


def _images(frame: CameraImage, percept: Percept, paint: DepthPainter) -> dict[str, np.ndarray]:
    labels, depth = _maps(percept)
    return {
        "segmentation/labels": labels,
        "segmentation/overlay": overlay(frame.image, labels),
        "depth/relative": 1 / depth,
        "depth/preview": paint(depth),
        **({"depth/image": depth} if percept.metric else {}),
    }


def _geometry(frame: CameraImage, percept: Percept, camera: str) -> Iterator[tuple[str, object]]:
    """An image's points and pose, by topic, as far as it has them."""
    if not ((estimate := percept.estimate) and frame.camera_info):
        return
    found, lens = DepthMap(1 / _maps(percept)[1], percept.metric), Lens.from_info(frame.camera_info)
    head = header(frame.stamp_ns, camera + UNSCALED * (not percept.metric))
    points = found.points(frame.image, lens, POINT_STRIDE)
    yield "/dualbr/depth/points", geometry.point_cloud(head, *points)
    in_map, in_odom = estimate.map_from_camera, estimate.odom_from_camera
    if in_map is None or in_odom is None or estimate.covariance is None:
        return
    map_, odom, child = (it + UNSCALED * (not estimate.metric) for it in ("map", "odom", camera))
    pose = header(frame.stamp_ns, odom), child, in_odom, estimate.covariance
    yield "/dualbr/slam/odometry", geometry.odometry(*pose, *estimate.twist or ())
    links = (map_, odom, in_map @ np.linalg.inv(in_odom)), (odom, child, in_odom)
    yield "/tf", geometry.transforms(frame.stamp_ns, links)
