"""The driver for real devices. GStreamer's test source stands in for a camera."""

import shutil
import time
from contextlib import closing

import cv2
import numpy as np
import pytest

from dualbr_ros import InputError
from dualbr_ros.drivers import devices
from dualbr_ros.drivers.devices import Mode, open_device
from dualbr_ros.imaging.pixels import header_stamp_ns, image_array

needs_gstreamer = pytest.mark.skipif(not shutil.which("gst-launch-1.0"), reason="no GStreamer")
ORANGE = "videotestsrc pattern=solid-color foreground-color=0xffff8000"
# The number is the colour as ARGB, so the blue level shows the exposure that the source was given.
LIVE = (
    "videotestsrc is-live=true pattern=solid-color foreground-color={exposure_100us} "
    "! video/x-raw,format=BGR,framerate=20/1"
)
MODE = Mode(width=33, height=32, period_s=0.05, exposure_s=0.018)
CALIBRATION = (
    "image_width: 64\nimage_height: 48\ncamera_matrix: {data: [50, 0, 32, 0, 50, 24, 0, 0, 1]}"
)


@needs_gstreamer
def test_two_devices_feed_the_graph_take_their_exposures_and_reconnect(
    start, probe, clip, tmp_path, check_reference
):
    from diagnostic_msgs.msg import DiagnosticArray
    from sensor_msgs.msg import CameraInfo, Image

    from dualbr_ros.nodes.camera import DeviceParameters, FrameParameters

    def blue(view):
        images = probe.heard[f"{view}/image_raw"]
        return image_array(images[-1])[0, 0, 0] if images else None

    probe.listen(Image, "gs/image_raw", "rs/image_raw", "mid/image_raw")
    probe.listen(CameraInfo, "mid/camera_info")
    probe.listen(DiagnosticArray, "/diagnostics")
    (tmp_path / "gs.yaml").write_text(CALIBRATION)
    size = {"width": 64, "height": 48}
    # Nothing triggers these two together, so they may be half a period apart.
    parameters = {"gs_camera": size, "rs_camera": size, "reconstruct": {"slop": 0.04}}
    cameras = {"gs_device": LIVE, "rs_device": LIVE, "gs_calibration": tmp_path / "gs.yaml"}
    before_ns, mid = time.time_ns(), probe.heard["mid/image_raw"]
    graph = start(source="cameras", **cameras, rig=clip["rig"], parameters=parameters)
    graph.wait_until(lambda: len(mid) >= 3, "frames")
    graph.wait_until(lambda: (blue("gs"), blue("rs")) == (180, 20), "the rig's exposures")
    assert probe.wait_for("mid/camera_info", 3)[-1].k[0] == 50
    for view in ("gs", "rs"):
        message = probe.heard[f"{view}/image_raw"][-1]
        assert before_ns < header_stamp_ns(message) < time.time_ns()
        assert message.header.frame_id == f"{view}_optical_frame"

    assert "no longer than the rig's frame_period" in probe.set("gs_camera", exposure=0.06)
    assert not probe.set("gs_camera", exposure=0.01)
    graph.wait_until(lambda: blue("gs") == 100, "the new exposure")

    graph.node("rs_camera").children()[0].kill()  # as a pipeline ends when its camera is unplugged
    unplugged_ns = time.time_ns()
    graph.wait_for_log("has ended; trying again")
    graph.wait_until(lambda: header_stamp_ns(mid[-1]) > unplugged_ns + 10**9, "frames again")
    check_reference("gs_camera", "nodes.md", DeviceParameters, FrameParameters)
    assert graph.ctrl_c() == 0


@needs_gstreamer
def test_padded_rows_are_read_and_the_end_is_reported():
    with closing(open_device(f"{ORANGE} num-buffers=2", MODE)) as device:
        for _ in range(2):
            assert np.array_equal(device.read(), np.broadcast_to((0, 128, 255), (32, 33, 3)))
        with pytest.raises(InputError, match="has ended"):
            device.read()
        assert "leaves the exposure as it is" in device.caveat


@needs_gstreamer
def test_a_wrong_pipeline_is_reported_in_gstreamers_words():
    device = open_device("nosuchsrc", MODE)
    with closing(device), pytest.raises(InputError, match='no element "nosuchsrc"'):
        device.read()


@needs_gstreamer
def test_a_pipeline_that_stalls_is_given_up(monkeypatch):
    monkeypatch.setattr(devices, "STALL_S", 0.2)
    device = open_device("videotestsrc is-live=true ! valve drop=true", MODE)
    with closing(device), pytest.raises(InputError, match="gives no images"):
        device.read()


def test_what_is_no_camera_is_named(tmp_path):
    with pytest.raises(InputError, match="/dev/video999: no such device"):
        open_device("999", MODE)
    (tmp_path / "video0").touch()
    with pytest.raises(InputError, match="video0: not a V4L2 camera"):
        open_device(str(tmp_path / "video0"), MODE)


class Webcam(dict):
    """OpenCV's view of a UVC camera, whose exposure ends at 10 ms and obeys in manual mode only."""

    def isOpened(self):
        return True

    def set(self, control, value):
        if control == cv2.CAP_PROP_EXPOSURE:
            if self.get(cv2.CAP_PROP_AUTO_EXPOSURE) != 1:
                return False
            value = min(value, 100)
        self[control] = value
        return True


def test_a_v4l2_camera_gets_a_manual_exposure_and_says_what_it_took(tmp_path, monkeypatch):
    (tmp_path / "video0").touch()
    webcam = Webcam()
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: webcam)
    device = open_device(str(tmp_path / "video0"), MODE)
    assert "exposes for 0.01 s, not 0.018 s" in device.caveat
    device.change(Mode(33, 32, 0.05, 0.002))
    assert (webcam[cv2.CAP_PROP_EXPOSURE], webcam[cv2.CAP_PROP_FPS], device.caveat) == (20, 20, "")
