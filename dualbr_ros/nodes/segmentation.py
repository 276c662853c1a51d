"""The segmentation node: images in; instance ids that last over time, and a picture, out."""

from collections import deque
from typing import TYPE_CHECKING, Literal

import numpy as np
from geometry_msgs.msg import PointStamped
from pydantic import Field

from dualbr_ros.nodes import topics
from dualbr_ros.nodes.base.companion import VELOCITY, Companion, NetworkParameters, SyncedImage
from dualbr_ros.nodes.base.diagnostics import Status
from dualbr_ros.nodes.base.parameters import declare_parameters
from dualbr_ros.perception.segmentation import MotionSegmenter, overlay
from dualbr_ros.perception.segmentation.prompts import MAX_GRID, MAX_PROMPTS, Point, is_pixel
from dualbr_ros.pipeline.stages import warm_up
from dualbr_ros.pipeline.troubles import OK

if TYPE_CHECKING:
    from dualbr_ros.perception.segmentation.sam import SamSegmenter


class SegmentationParameters(NetworkParameters):
    backend: Literal["motion", "sam"] = Field("motion", description="Where masks come from.")
    grid: int = Field(
        8, ge=0, le=MAX_GRID, description="For `sam`: points on each side. 0 for prompts alone."
    )


class Segmentation(Companion):
    _sam: "SamSegmenter | None" = None

    def __init__(self) -> None:
        super().__init__("segmentation")
        self._given = declare_parameters(self, SegmentationParameters)
        self._by_motion = MotionSegmenter()
        self._requests: deque[Point | None] = deque(maxlen=2 * MAX_PROMPTS)  # None: forget all
        self.condition = Status(OK, "running", {"instances": 0})
        self._labels = topics.ImagePublisher(self, "segmentation/labels", topics.reliable())
        self._overlay = topics.ImagePublisher(self, "segmentation/overlay", topics.reliable())
        self.outputs = [self._labels.images, self._overlay.images]

    def configure(self) -> None:
        given = self._given
        if given.backend == "sam":
            from dualbr_ros.perception.segmentation.sam import DEFAULT_MODEL, SamSegmenter

            self._sam = SamSegmenter(given.model or DEFAULT_MODEL, given.torch_device(), given.grid)
            self.create_subscription(
                PointStamped, "segmentation/prompt", self._on_prompt, topics.reliable(MAX_PROMPTS)
            )
            self.offer("segmentation/clear_prompts", self._clear_prompts)
        else:
            warm_up()
        self.listen(given, [VELOCITY])

    def cleanup(self) -> None:
        self._by_motion, self._sam = MotionSegmenter(), None

    def process(self, frame: SyncedImage) -> None:
        image, stamp_ns, velocity = frame.image, frame.stamp_ns, frame.array(VELOCITY, "32FC2")
        if self._sam:
            labels = self._sam(image, stamp_ns, velocity, self._new_prompts(self._sam, image))
        else:
            labels = self._by_motion(image, stamp_ns, frame.lens, velocity)
        instances = np.count_nonzero(np.bincount(labels[::4, ::4].ravel())[1:])
        self.condition = Status(OK, "running", {"instances": instances})
        self._labels.publish(labels, frame.header)
        if self._overlay.wanted:
            self._overlay.publish(overlay(frame.image, labels), frame.header)

    def _new_prompts(self, sam: "SamSegmenter", image: np.ndarray) -> list[Point]:
        """Carry out the requests that have come since the last image."""
        points: list[Point] = []
        while self._requests:
            if (point := self._requests.popleft()) is None:
                sam.prompts.clear()
                points.clear()
            elif is_pixel(point, image):
                points.append(point)
            else:
                self.get_logger().error(f"ignored a prompt that is no pixel of the image: {point}")
        return points

    def _on_prompt(self, message: PointStamped) -> None:
        self._requests.append((message.point.x, message.point.y))
        self.get_logger().info(f"a prompt at ({message.point.x:g}, {message.point.y:g})")

    def _clear_prompts(self) -> str:
        self._requests.append(None)
        return "the prompts are forgotten"
