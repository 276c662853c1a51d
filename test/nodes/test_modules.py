"""The graph on a camera module: no trigger, exposures that vary, and no rig file."""

import importlib
import json
import threading

import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from dualbr_ros import Rig
from dualbr_ros.imaging.pixels import fill_image, header_stamp_ns
from dualbr_ros.nodes.topics import to_record, to_time
from dualbr_ros.recordings.bags.messages import build, header
from dualbr_ros.recordings.bags.writer import BagWriter

MS, START_NS, STATUS = 1_000_000, 10**12, "reconstruct/status"
RS_PERIOD_NS = 70 * MS  # the GS camera's is 50 ms


def exposure_ns(stamp_ns):
    """That of the GS image which ends at this stamp."""
    return (6 + 4 * ((stamp_ns - START_NS) // (50 * MS) % 4)) * MS


def check(statuses):
    """Each `mid` lies in the middle of its own image's exposure."""
    for status in statuses:
        values = {each.key: each.value for each in status.status[0].values}
        end_ns = -(-header_stamp_ns(status) // (50 * MS)) * 50 * MS
        assert float(values["exposure"]) * 1e9 == pytest.approx(exposure_ns(end_ns), rel=0.05)
        assert end_ns - header_stamp_ns(status) == pytest.approx(exposure_ns(end_ns) / 2, rel=0.05)


def test_a_replay_in_lockstep_gives_every_gs_image_its_own_time(start, probe, simulator, tmp_path):
    image, stamps_ns = simulator.instant(0).image, range(START_NS, START_NS + 400 * MS, 50 * MS)
    with BagWriter(tmp_path / "run.mcap") as bag:
        for stamp_ns in stamps_ns:
            bag.write_image("gs", image, stamp_ns, "gs")
            text = json.dumps({"actual_exposure": exposure_ns(stamp_ns) // 1000})
            report = build("realsense2_camera_msgs/msg/Metadata", header(stamp_ns, "gs"), text)
            bag.write_message("/dualbr/gs/metadata", report, stamp_ns)
        for stamp_ns in range(START_NS, stamps_ns.stop, RS_PERIOD_NS):
            bag.write_image("rs", image, stamp_ns, "rs")
    probe.listen(DiagnosticArray, STATUS)
    graph = start(source="replay", bag=tmp_path / "run.mcap", stamp="end", lockstep="true")
    assert graph.end() == 0
    check(statuses := probe.wait_for(STATUS, len(stamps_ns)))
    assert len(statuses) == len(stamps_ns)


@pytest.mark.parametrize(
    "package", ["rcl_interfaces", "realsense2_camera_msgs", "flir_camera_msgs"]
)
def test_live_topics_give_the_rig_and_the_exposures(start, probe, simulator, package):
    pytest.importorskip(package, reason=f"{package} comes only with its driver")
    messages = importlib.import_module(f"{package}.msg")

    def report(head, seconds):
        if package == "flir_camera_msgs":
            return "meta", messages.ImageMetaData(header=head, exposure_time=round(seconds * 1e6))
        if package == "realsense2_camera_msgs":
            text = json.dumps({"actual_exposure": round(seconds * 1e6)})
            return "metadata", messages.Metadata(header=head, json_data=text)
        return "metadata", to_record({"exposure": seconds}, "driver", head.stamp)

    publishers, over, image = {}, threading.Event(), simulator.instant(0).image

    def send(topic, message):
        if topic not in publishers:
            publishers[topic] = probe.node.create_publisher(type(message), topic, 10)
        publishers[topic].publish(message)

    def drive(stamp_ns=START_NS):
        while not over.wait(0.01):
            stamp_ns += 10 * MS
            head = Header(stamp=to_time(stamp_ns), frame_id="cam")
            info = CameraInfo(header=head, width=160, height=120, k=simulator.intrinsics.ravel())
            for camera, period_ns in (("mono", 50 * MS), ("colour", RS_PERIOD_NS)):
                if stamp_ns % period_ns == 0:
                    send(f"/{camera}/camera_info", info)
                    send(f"/{camera}/image", fill_image(Image(header=head), image))
            if stamp_ns % (50 * MS) == 0:
                name, message = report(head, exposure_ns(stamp_ns) / 1e9)
                send(f"/mono/{name}", message)

    probe.listen(DiagnosticArray, STATUS)
    graph = start(source="topics", gs_topic="/mono/image", rs_topic="/colour/image", stamp="end")
    (driver := threading.Thread(target=drive)).start()
    try:
        graph.wait_until(lambda: len(probe.heard[STATUS]) >= 40, "frames")
    finally:
        over.set()
        driver.join()
    check(probe.heard[STATUS][-10:])
    assert "gs.lens (the camera_info of /mono/image)" in graph.log
    assert "gs.exposure (metadata, from 6 to 18 ms)" in graph.log
    saved = Rig.load(probe.call(Trigger, "reconstruct/save_rig").message)
    assert (saved.frame_period, saved.triggered, saved.gs.stamp) == (0.05, False, "end")
    assert saved.rs.lens.as_lens().matrix == pytest.approx(simulator.intrinsics)
    assert graph.ctrl_c() in (0, 130)
