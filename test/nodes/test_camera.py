"""The driver for real devices. GStreamer's test source stands in for a camera."""

import shutil
import time

import numpy as np
import pytest

from dualbr_ros import InputError
from dualbr_ros.imaging.pixels import header_stamp_ns, image_array
from dualbr_ros.nodes.devices import open_device

needs_gstreamer = pytest.mark.skipif(not shutil.which("gst-launch-1.0"), reason="no GStreamer")
ORANGE = "videotestsrc pattern=solid-color foreground-color=0xffff8000"


@needs_gstreamer
def test_two_devices_share_the_clock_and_feed_the_graph(start, probe, clip):
    from sensor_msgs.msg import CameraInfo, Image

    probe.listen(Image, "gs/image_raw", "rs/image_raw", "mid/image_raw")
    probe.listen(CameraInfo, "rs/camera_info")
    live = f"{ORANGE} is-live=true ! video/x-raw,framerate=20/1"
    size = {"width": 64, "height": 48}
    # Nothing triggers these two together, so they may be half a period apart.
    parameters = {"gs_camera": size, "rs_camera": size, "reconstruct": {"slop": 0.04}}
    before_ns = time.time_ns()
    graph = start(
        source="cameras", gs_device=live, rs_device=live, rig=clip["rig"], parameters=parameters
    )
    graph.wait_until(lambda: len(probe.heard["mid/image_raw"]) >= 3, "frames")
    assert graph.ctrl_c() == 0
    assert "[FATAL]" not in graph.log

    for view in ("gs", "rs"):
        message = probe.heard[f"{view}/image_raw"][-1]
        assert before_ns < header_stamp_ns(message) < time.time_ns()
        assert message.header.frame_id == f"{view}_optical_frame"
    assert probe.heard["rs/camera_info"][-1].width == 64
    middle = image_array(probe.heard["mid/image_raw"][-1])
    np.testing.assert_allclose(middle, np.broadcast_to((0, 128, 255), (48, 64, 3)), atol=2)


@needs_gstreamer
def test_padded_rows_are_read_and_the_end_is_reported():
    device = open_device(f"{ORANGE} num-buffers=2", 33, 32)
    for _ in range(2):
        assert np.array_equal(device.read(), np.broadcast_to((0, 128, 255), (32, 33, 3)))
    with pytest.raises(InputError, match="has ended"):
        device.read()


@needs_gstreamer
def test_a_wrong_pipeline_is_reported_in_gstreamers_words():
    with pytest.raises(InputError, match='no element "nosuchsrc"'):
        open_device("nosuchsrc", 64, 48).read()


def test_what_is_no_camera_is_named(tmp_path):
    with pytest.raises(InputError, match="/dev/video999: no such device"):
        open_device("999", 64, 48)
    (tmp_path / "video0").touch()
    with pytest.raises(InputError, match="video0: not a V4L2 camera"):
        open_device(str(tmp_path / "video0"), 64, 48)
