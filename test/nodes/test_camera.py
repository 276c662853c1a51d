"""The node for real devices. GStreamer's test source stands in for a camera."""

import time

from dualbr_ros.imaging.pixels import header_stamp_ns, image_array

# The number is the colour as ARGB, so the blue level shows the exposure that the source was given.
LIVE = (
    "videotestsrc is-live=true pattern=solid-color foreground-color={exposure_100us} "
    "! video/x-raw,format=BGR,framerate=20/1"
)
CALIBRATION = (
    "image_width: 128\nimage_height: 96\ncamera_matrix: {data: [100, 0, 64, 0, 100, 48, 0, 0, 1]}"
)


def test_two_devices_feed_the_graph_take_their_exposures_and_reconnect(
    gstreamer, start, probe, clip, tmp_path, check_reference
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
