"""Reading and writing video files, with FFmpeg through PyAV."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, suppress
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.bit_depth import BitDepth
from dualbr_ros.imaging.feed import Decode
from dualbr_ros.imaging.transports import check_size
from dualbr_ros.imaging.video import EXACT, WholeFrames, frame_pixels
from dualbr_ros.recordings.timeline import DELAYED_VIDEO, VIDEO, Timeline

LOOKS_LOSSLESS = 18  # x264's constant rate factor
BT709, SRGB = 1, 13  # FFmpeg's numbers for the matrix and primaries, and for the transfer curve


class VideoFile:
    """The frames of a video, as they are stored, each with its own timestamp."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as container:
            stream = container.streams.video[0]
            packets = [(each.pts, each.dts, each.is_discard) for each in _packets(container)]
            shown = [pts for pts, _, discard in packets if not discard]
            if not shown:
                raise _no_video(path)
            check_size(stream.height, stream.width)
            self._claimed = max(stream.frames - len(packets) + len(shown), len(shown))
            times = sorted({pts for pts in shown if pts is not None})
            if len(times) < len(shown):  # a bare stream has no timestamps
                self._index, self.timeline = {}, Timeline(range(len(shown)), DELAYED_VIDEO)
                return
            # AVI keeps its timestamps in the order of decoding.
            kind = container.format.name if stream.codec_context.has_b_frames else None
            reordered = kind == "avi"
            self._index = {} if reordered else {pts: index for index, pts in enumerate(times)}
            # A format without negative times starts later by as much as the encoder holds back.
            first_dts = packets[0][1]
            delayed = kind in ("avi", "nut") or (
                first_dts is not None and 0 <= first_dts < times[0]
            )
            ticks_ns = [round(pts * stream.time_base * 10**9) for pts in times]
            self.timeline = Timeline(ticks_ns, DELAYED_VIDEO if delayed else VIDEO, 1)

    def images(self, bits: int | None, warn: Callable[[str], None]) -> Iterator[tuple[int, Decode]]:
        """Each frame that is whole, with its place in the timeline."""
        depth, count = BitDepth(bits), 0
        depth.later = (decode for _, decode in self._whole_frames(depth))
        for count, numbered in enumerate(self._whole_frames(depth), 1):  # noqa: B007
            yield numbered
        # The header of an AVI counts the frames that the camera lost too.
        if count < len(self.timeline.ticks) or self._claimed > self.timeline.slots[-1] + 1:
            warn(
                f"{self._path} is cut off or damaged: {count} of its {self._claimed} frames "
                "can be read"
            )

    def _whole_frames(self, depth: BitDepth) -> Iterator[tuple[int, Decode]]:
        with self._open() as container:
            decoder = WholeFrames(container.streams.video[0].codec_context, intact=True)
            packets = chain(_packets(container), [None])
            frames = (frame for packet in packets for frame in decoder.decode(packet))
            for number, frame in zip(range(len(self.timeline.ticks)), frames, strict=False):
                index = self._index.get(frame.pts or 0) if self._index else number
                if decoder.is_whole(frame) and index is not None:
                    yield index, partial(frame_pixels, frame, depth)

    def _open(self) -> Any:
        self._path.open("rb").close()  # a file that we may not read is not a damaged one
        try:
            # Neither its name nor a playlist inside it may lead to the network.
            container = av.open(
                f"file:{self._path}",
                options={"protocol_whitelist": "file"},
                metadata_errors="ignore",
            )
        except av.FFmpegError:
            raise _no_video(self._path) from None
        if not container.streams.video or not container.streams.video[0].codec_context:
            container.close()
            raise _no_video(self._path)
        return container


def _no_video(path: Path) -> InputError:
    return InputError(f"{path}: not a video or an image that can be read")


def _packets(container: Any) -> Iterator[av.Packet]:
    with suppress(av.FFmpegError):  # the file ends within a packet
        yield from (packet for packet in container.demux(video=0) if packet.size)


class VideoWriter(AbstractContextManager["VideoWriter"]):
    """An H.264 file that browsers play, as a context manager. An odd side gains a pixel."""

    def __init__(self, path: Path, fps: float, *, crf: int = LOOKS_LOSSLESS) -> None:
        # With its index at the front, a video starts to play before all of it has loaded.
        self._file = av.open(f"file:{path}", "w", "mp4", options={"movflags": "+faststart"})
        rate, options = Fraction(fps).limit_denominator(1001), {"crf": str(crf), "preset": "fast"}
        self._stream = self._file.add_stream("libx264", rate, options)
        codec = self._stream.codec_context
        codec.pix_fmt, codec.color_range = "yuv420p", ColorRange.MPEG
        codec.colorspace, codec.color_primaries, codec.color_trc = BT709, BT709, SRGB
        self._size: tuple[int, ...] | None = None

    def __exit__(self, error_type: object, *_: object) -> None:
        with closing(self._file):
            if error_type is None and self._size:
                self._file.mux(self._stream.encode())

    def write(self, image: np.ndarray) -> None:
        """Add a uint8 image, BGR or grey."""
        height, width = size = image.shape[:2]
        if self._size is None:
            self._size = size
            self._stream.width, self._stream.height = width + width % 2, height + height % 2
        if size != self._size:
            raise InputError("the images change size, which a video cannot: write a folder")
        even = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        colour: Any = cv2.cvtColor(even, cv2.COLOR_GRAY2BGR) if even.ndim == 2 else even
        frame = av.VideoFrame.from_ndarray(colour, "bgr24").reformat(
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation=EXACT,
        )
        self._file.mux(self._stream.encode(frame))
