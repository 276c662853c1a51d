"""The reconstruction node, fed by drivers that are not ours."""

import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from dualbr_ros.imaging.pixels import fill_image, header_stamp_ns, image_array
from dualbr_ros.nodes.topics import to_time

PERIOD_NS = 50_000_000
RS_LAG_NS = 30_000_000  # more than the slop, so that pairing needs the rig's offset


class Drivers:
    """A reliable GS driver and a best-effort RS driver, whose stamps come late."""

    def __init__(self, start, probe, simulator, folder, **arguments):
        rs = simulator.rig.rs.model_copy(update={"stamp_offset": -RS_LAG_NS / 1e9})
        simulator.rig.model_copy(update={"rs": rs}).save(folder / "rig.yaml")
        self._probe, self._index = probe, 0
        self._gs = probe.node.create_publisher(Image, "/cam0/image", 10)
        self._rs = probe.node.create_publisher(Image, "/cam1/image", qos_profile_sensor_data)
        probe.listen(Header, "reconstruct/done")
        probe.listen(DiagnosticArray, "/diagnostics")
        topics = {"gs_topic": "/cam0/image", "rs_topic": "/cam1/image"}
        self.graph = start(source="topics", rig=folder / "rig.yaml", **topics, **arguments)

    def send(self, gs, rs, **faults):
        """Publish a pair, and return its stamp."""
        self._index += 1
        stamp_ns = self._index * PERIOD_NS
        for publisher, image, lag_ns in ((self._gs, gs, 0), (self._rs, rs, RS_LAG_NS)):
            header = Header(stamp=to_time(stamp_ns + lag_ns), frame_id="cam0")
            message = fill_image(Image(header=header), image)
            for field, value in faults.items():
                setattr(message, field, value)
            publisher.publish(message)
        return stamp_ns

    def finish(self, gs, rs, **faults):
        """Publish a pair until one is done, as best effort loses what comes before discovery."""
        first_ns, done = (self._index + 1) * PERIOD_NS, self._probe.heard["reconstruct/done"]

        def finished():
            self.send(gs, rs, **faults)
            return done and done[-1].stamp.sec * 10**9 + done[-1].stamp.nanosec >= first_ns

        self.graph.wait_until(finished, "a pair to be done")

    @property
    def statuses(self):
        return [report.status[0] for report in self._probe.heard["/diagnostics"]]

    def keep_sending_until(self, words, gs, rs, **faults):
        """The next status whose message has these words."""
        seen = len(self.statuses)

        def reported():
            self.finish(gs, rs, **faults)
            return any(words in status.message for status in self.statuses[seen:])

        self.graph.wait_until(reported, f"the status {words!r}")
        return next(status for status in self.statuses[seen:] if words in status.message)


def test_the_node_names_each_trouble_carries_on_and_accounts_for_every_pair(
    start, probe, simulator, tmp_path
):
    drivers = Drivers(start, probe, simulator, tmp_path, threads=1)
    graph, gs, rs = drivers.graph, simulator.gs(0), simulator.rs(0)
    graph.wait_for_log("ready: pairing /cam0/image with /cam1/image")
    assert graph.log.index("warming up on") < graph.log.index("ready")
    assert "physics, preset realtime" in graph.log
    assert drivers.keep_sending_until("idle", gs, rs).level == DiagnosticStatus.OK

    probe.listen(Image, "mid/image_raw")
    for words, images, faults in (
        ("encoding 'nv99' is not supported", (gs, rs), {"encoding": "nv99"}),
        ("needs 58080 bytes, but has 57600", (gs, rs), {"height": 121}),
        ("160×120 colour and the RS image 160×100", (gs, rs[:100]), {}),
    ):
        assert drivers.keep_sending_until(words, *images, **faults).level == DiagnosticStatus.ERROR
    assert "dropped a pair: GS view: the encoding 'nv99'" in graph.log

    covered = np.zeros_like(rs)
    assert drivers.keep_sending_until("are the GS", gs, covered).level == DiagnosticStatus.WARN
    assert np.array_equal(image_array(probe.wait_for("mid/image_raw", 1)[-1]), gs)
    assert "fall back to the GS image" in graph.log

    # Larger pairs, as fast as they can be sent: the node cannot keep up, and takes the newest.
    large = [np.tile(image, (3, 3, 1)) for image in (gs, rs)]
    for _ in range(30):
        drivers.send(*large)
    drivers.finish(gs, rs)
    graph.wait_until(lambda: drivers.statuses[-1].message.startswith("no pairs"), "quiet")
    assert graph.ctrl_c() == 0

    values = {value.key: value.value for value in drivers.statuses[-1].values}
    counts = {key: int(value) for key, value in values.items() if value.isdigit()}
    dropped = sum(count for key, count in counts.items() if key.startswith("dropped"))
    assert counts["dropped: a newer pair came"] > 0
    assert counts["dropped: bad input"] >= 3
    assert counts["pairs"] == counts["reconstructed"] + counts["fell back to GS"] + dropped
    mid = probe.heard["mid/image_raw"]
    assert len(mid) == counts["reconstructed"] + counts["fell back to GS"]
    assert (np.diff([header_stamp_ns(message) for message in mid]) > 0).all()
    assert {header_stamp_ns(message) % PERIOD_NS for message in mid} == {9_000_000}
    assert (mid[-1].header.frame_id, mid[-1].height) == ("cam0", 120)
    assert not np.array_equal(image_array(mid[-1]), gs)


def test_a_killed_node_comes_back_with_use_respawn(start, probe, simulator, tmp_path):
    drivers = Drivers(start, probe, simulator, tmp_path, use_respawn=True)
    graph, pid = drivers.graph, drivers.graph.process.pid
    graph.wait_for_log("ready")
    os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGKILL)
    graph.wait_for_log("ready", count=2)
    drivers.finish(simulator.gs(0), simulator.rs(0))
    graph.process.terminate()
    assert graph.end() == 0


@pytest.mark.parametrize(
    ("parameters", "complaint"),
    [
        ({"frames": 0, "slop": "wide"}, "frames should be .* 1, not 0; slop should be .*'wide'"),
        ({"preset": "fast"}, "preset should be .*, not 'fast'"),
    ],
)
def test_a_bad_parameter_is_refused_in_one_line(start, clip, parameters, complaint):
    graph = start(source="topics", rig=clip["rig"], parameters={"reconstruct": parameters})
    assert graph.end() == 2
    (line,) = graph.log.splitlines()
    assert re.search(complaint, line)
