"""The segmentation node: images in; instance ids that last over time, and a picture, out."""

import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import numpy as np
from geometry_msgs.msg import PointStamped
from pydantic import Field
from std_srvs.srv import Trigger

from dualbr_ros.nodes.base.companion import Companion, Frame, NetworkParameters, SyncedInput
from dualbr_ros.nodes.base.diagnostics import Status
from dualbr_ros.nodes.base.parameters import declare_parameters
from dualbr_ros.nodes.messages import topics
from dualbr_ros.perception.segmentation import overlay
from dualbr_ros.perception.segmentation.prompts import MAX_GRID, MAX_PROMPTS, Point, is_pixel
from dualbr_ros.pipeline.stages import MaskStage, View, warm_up
from dualbr_ros.pipeline.troubles import OK

if TYPE_CHECKING:
    from dualbr_ros.perception.segmentation.sam import SamSegmenter

VELOCITY = SyncedInput("velocity")


class SegmentationParameters(NetworkParameters):
    backend: Literal["motion", "sam"] = Field("motion", description="Where masks come from.")
    grid: int = Field(
        8, ge=0, le=MAX_GRID, description="For `sam`: points on each side. 0 for prompts alone."
    )


class Segmentation(Companion):
    _segment: Callable[[Frame, np.ndarray | None], np.ndarray]
    _sam: "SamSegmenter | None" = None

    def __init__(self) -> None:
        super().__init__("segmentation")
        self._given = declare_parameters(self, SegmentationParameters)
        self._stage = MaskStage()
        self._lock = threading.Lock()  # over the requests that wait for the next image
        self._prompts: deque[Point] = deque(maxlen=MAX_PROMPTS)
        self._clear = False
        self._instances = 0
        self._labels = topics.ImagePublisher(self, "segmentation/labels", topics.reliable())
        self._overlay = topics.ImagePublisher(self, "segmentation/overlay", topics.reliable())
        self.outputs = [self._labels.images, self._overlay.images]

    def prepare(self) -> None:
        given, self._segment = self._given, self._by_motion
        if given.backend == "sam":
            from dualbr_ros.perception.segmentation.sam import DEFAULT_MODEL, SamSegmenter

            self._sam = SamSegmenter(given.model or DEFAULT_MODEL, given.torch_device(), given.grid)
            self._segment = self._by_sam
            self.create_subscription(
                PointStamped, "segmentation/prompt", self._on_prompt, topics.reliable(MAX_PROMPTS)
            )
            self.create_service(Trigger, "segmentation/clear_prompts", self._on_clear)
        else:
            warm_up()
        self.listen(given, [VELOCITY])

    def cleanup(self) -> None:
        self._stage, self._sam = MaskStage(), None

    def condition(self) -> Status:
        return Status(OK, "running", {"instances": self._instances})

    def process(self, frame: Frame) -> None:
        labels = self._segment(frame, frame.array(VELOCITY.topic, "32FC2"))
        self._instances = int(np.count_nonzero(np.bincount(labels[::4, ::4].ravel())[1:]))
        self._labels.publish(labels, frame.header)
        if self._overlay.wanted:
            self._overlay.publish(overlay(frame.image, labels), frame.header)

    def _by_motion(self, frame: Frame, velocity: np.ndarray | None) -> np.ndarray:
        return self._stage(View(frame.image, frame.stamp_ns, frame.lens, velocity))

    def _by_sam(self, frame: Frame, velocity: np.ndarray | None) -> np.ndarray:
        assert self._sam
        with self._lock:
            if self._clear:
                self._sam.prompts.clear()
            asked, self._clear = list(self._prompts), False
            self._prompts.clear()
        points = [point for point in asked if is_pixel(point, frame.image)]
        if outside := len(asked) - len(points):
            self.get_logger().error(f"ignored {outside} prompts that are not pixels of the image")
        return self._sam(frame.image, frame.stamp_ns, velocity, points)

    def _on_prompt(self, message: PointStamped) -> None:
        with self._lock:
            self._prompts.append((message.point.x, message.point.y))
        self.get_logger().info(f"a prompt at ({message.point.x:g}, {message.point.y:g})")

    def _on_clear(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        with self._lock:
            self._prompts.clear()
            self._clear = True
        response.success, response.message = True, "the prompts are forgotten"
        return response
