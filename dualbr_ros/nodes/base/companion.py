"""What depth, segmentation and SLAM share: take the newest image, and never hold anyone up."""

import statistics
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from pydantic import Field
from rclpy.publisher import Publisher
from sensor_msgs import msg
from std_msgs.msg import Header

from dualbr_ros.errors import InputError
from dualbr_ros.files import Settings
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.pixels import ImageDecoder, header_stamp_ns, image_array, in_ns
from dualbr_ros.nodes.base.diagnostics import LOG_PERIOD_S, Reporter, Status
from dualbr_ros.nodes.base.peer import Peer
from dualbr_ros.nodes.base.process import POLL_S, RCLError, WorkerNode
from dualbr_ros.nodes.messages import topics
from dualbr_ros.pipeline.backlog import Backlog, Entry
from dualbr_ros.pipeline.counts import BAD, ENDED, UNDELIVERED, UNWANTED
from dualbr_ros.pipeline.troubles import ERROR, OK, WARN
from dualbr_ros.recordings.camera_info import CameraInfo

IMAGE_TOPIC, INFO_TOPIC = "mid/image_raw", "mid/camera_info"
LOCKSTEP_TIMEOUT_S = 60.0  # for another companion; it ends sooner when that one says it is done

# What became of an image, beside the outcomes that a pair can have too.
PROCESSED = "processed"
BUSY = "dropped: a newer image came"


class CompanionParameters(Settings):
    threads: int = Field(1, ge=1, le=1024, description="CPU threads.")
    lockstep: bool = Field(False, description="Take images reliably, and wait for other nodes.")


class NetworkParameters(CompanionParameters):
    """Of a companion that has a neural network among its back ends."""

    model: str = Field("", description="The network's hub name or folder. Empty for its default.")
    device: str = Field("auto", description="For the network: `auto`, `cpu`, `cuda` or `cuda:N`.")

    def torch_device(self) -> str:
        """Import torch, which only a network needs, and limit its threads. For the worker."""
        import torch

        from dualbr_ros.reconstruct.reconstructor import choose_device

        torch.set_num_threads(self.threads)
        return str(choose_device(self.device))


class SyncedInput(NamedTuple):
    """An optional topic whose messages carry the stamps of images."""

    topic: str
    kind: type = msg.Image
    timeout_s: float = 0.5  # how long an image may wait for it, and only while it has a publisher
    companion: str = ""  # the one that publishes it, which says on `<name>/done` when it will not


@dataclass(frozen=True)
class Frame:
    """An image, and what came with it."""

    image: np.ndarray  # uint8, H×W×3 BGR or H×W
    header: Header
    stamp_ns: int
    camera_info: CameraInfo | None  # the latest
    synced: Mapping[str, Any]  # by topic, each message that has this image's stamp

    @property
    def lens(self) -> Lens | None:
        """None if the camera is not calibrated, which its driver says with a matrix of zeros."""
        info = self.camera_info
        return Lens.from_info(info) if info and any(info.k) else None

    def array(self, topic: str, encoding: str) -> np.ndarray | None:
        """The values of an extra image, if it came."""
        if (message := self.synced.get(topic)) is None:
            return None
        height, width = self.image.shape[:2]
        if (message.width, message.height, message.encoding) != (width, height, encoding):
            raise InputError(
                f"{topic} should be {width}×{height} {encoding}, "
                f"not {message.width}×{message.height} {message.encoding:.40}"
            )
        return image_array(message)


class Companion(WorkerNode):
    """Callbacks only queue messages. The newest `backlog` images wait for the worker.

    A subclass implements `process`, and lists its publishers in `outputs` if it has nothing to do
    while none of them has a subscriber.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.outputs: list[Publisher] = []
        self._decode = ImageDecoder()
        self._info: CameraInfo | None = None
        self._changed = threading.Condition()  # guards the backlog and the counts
        self._backlog: Backlog | None = None
        self._peers: dict[str, Peer] = {}  # by the topic that each publishes
        self._totals = Counter(
            dict.fromkeys(("images", PROCESSED, BUSY, BAD, UNWANTED, UNDELIVERED), 0)
        )
        self._reported: Counter[str] = Counter()
        self._reported_s = time.monotonic()
        self._durations_s: list[float] = []
        self._problem = ""
        self._done = self.create_publisher(Header, f"{name}/done", topics.latched())
        self._reporter = Reporter(self, self._status)

    def prepare(self) -> None:
        """Load what is slow to load, on the worker's thread, and end by calling `listen`.

        An `InputError` ends the process with that one line.
        """
        raise NotImplementedError

    def process(self, frame: Frame) -> None:
        """Work on one image and publish. An `InputError` is reported, and drops only this image."""
        raise NotImplementedError

    def condition(self) -> Status:
        """How the work itself is going. Called on the executor's thread."""
        return Status(OK, "running")

    def listen(
        self, given: CompanionParameters, synced: Sequence[SyncedInput] = (), *, backlog: int = 1
    ) -> None:
        """Subscribe to the images and these synced."""
        cv2.setNumThreads(given.threads)
        qos = topics.reliable() if given.lockstep else topics.best_effort()
        qos.depth = max(qos.depth, backlog)
        subscribe = partial(
            self.create_subscription, qos_profile=qos, qos_overriding_options=topics.OVERRIDABLE
        )
        timeout_s = {extra.topic: extra.timeout_s for extra in (*synced, SyncedInput(INFO_TOPIC))}
        if given.lockstep:
            timeout_s |= {extra.topic: LOCKSTEP_TIMEOUT_S for extra in synced if extra.companion}
        self._backlog = queue = Backlog(backlog, timeout_s, self._expected)
        subscribe(msg.CameraInfo, INFO_TOPIC, self._on_info)
        for extra in synced:
            subscribe(extra.kind, extra.topic, partial(self._on_synced, queue, extra.topic))
            if extra.companion:
                on_done = partial(self._on_done, queue, extra.topic)
                self._peers[extra.topic] = Peer(self, extra.companion, on_done, qos)
        images = subscribe(msg.Image, IMAGE_TOPIC, partial(self._on_image, queue))
        self.ready(f"taking {images.topic_name}")

    def work(self) -> None:
        self.prepare()
        assert self._backlog, "prepare() has to call listen()"
        while not self.stopping.is_set():
            with self._changed:
                if not (entry := self._backlog.take(time.monotonic())):
                    self._changed.wait(POLL_S)
                    continue
            started_s = time.monotonic()
            outcome = self._attempt(entry)
            with self._changed:
                self._totals[outcome] += 1
                if outcome == PROCESSED:
                    self._durations_s.append(time.monotonic() - started_s)
            self._done.publish(entry.image.header)

    def close(self) -> None:
        self._reporter.publish()
        if images := self._totals["images"]:
            self._totals[ENDED] = images - (self._totals.total() - images)
            counts = (f"{count} {what}" for what, count in self._totals.items() if count)
            self.get_logger().info(", ".join(counts))

    def _expected(self, topic: str) -> bool:
        """Whether an image should wait for this topic. One `camera_info` serves all after it."""
        if topic == INFO_TOPIC and self._info:
            return False
        if topic in self._peers and not self._peers[topic].attending:
            return False
        return bool(self.count_publishers(self.resolve_topic_name(topic)))

    def _on_info(self, message: msg.CameraInfo) -> None:
        with self._changed:
            self._info = CameraInfo.from_message(message)
            self._changed.notify()

    def _on_synced(self, backlog: Backlog, topic: str, message: Any) -> None:
        with self._changed:
            backlog.add_synced(topic, header_stamp_ns(message), message, time.monotonic())
            self._changed.notify()

    def _on_done(self, backlog: Backlog, topic: str, header: Header) -> None:
        with self._changed:
            backlog.add_synced(topic, in_ns(header.stamp), None, time.monotonic())
            self._changed.notify()

    def _on_image(self, backlog: Backlog, message: msg.Image) -> None:
        with self._changed:
            self._totals["images"] += 1
            backlog.add_image(header_stamp_ns(message), message, time.monotonic())
            self._changed.notify()

    def _attempt(self, entry: Entry) -> str:
        if self.outputs and not any(output.get_subscription_count() for output in self.outputs):
            return UNWANTED
        try:
            image, header = self._decode(entry.image), entry.image.header
            self.process(Frame(image, header, entry.stamp_ns, self._info, entry.synced))
        except (InputError, RCLError) as error:
            self._problem = str(error)
            self.get_logger().error(
                f"dropped an image: {error}", throttle_duration_sec=LOG_PERIOD_S
            )
            return BAD if isinstance(error, InputError) else UNDELIVERED
        return PROCESSED

    def _status(self) -> Status:
        """Totals since the start. The verdict, the rate and the time are since the last report."""
        if not self._backlog:
            return Status(WARN, "loading")
        with self._changed:
            self._totals[BUSY] = self._backlog.dropped
            totals, durations_s, self._durations_s = self._totals.copy(), self._durations_s, []
        now_s, recent, own = time.monotonic(), totals - self._reported, self.condition()
        rate_hz = recent[PROCESSED] / (now_s - self._reported_s)
        self._reported, self._reported_s = totals, now_s
        values: dict[str, object] = {**own.values, **totals, "output rate (Hz)": f"{rate_hz:.1f}"}
        if durations_s:
            values["time per image (ms)"] = f"{statistics.mean(durations_s) * 1e3:.1f}"
        if recent[BAD] or recent[UNDELIVERED]:
            return Status(ERROR, self._problem, values)
        if not recent:
            return Status(WARN, "no images", values)
        if recent[UNWANTED]:
            return Status(OK, "idle: no output has a subscriber", values)
        return Status(own.level, own.message, values)
