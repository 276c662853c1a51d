"""ROS image messages to arrays and back, for nodes and bags alike.

A message is anything with the fields of `sensor_msgs/Image` or `CompressedImage`, so those of
rclpy and of `rosbags` both work, and ROS is never imported.
"""

from io import BytesIO
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.bit_depth import BitDepth
from dualbr_ros.imaging.rig import MAX_SIDE
from dualbr_ros.imaging.transports import check_size, unpack_zstd

FILE_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "PPM", "WEBP")
# As the sensor read it out: turning an image as its EXIF data says would turn the scan too.
AS_STORED = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
MOSAIC = (
    "look like a raw Bayer mosaic that is labelled as grey: give them their bayer_* encoding, or "
    "demosaic them first"
)
MIN_MOSAIC_RATIO = 1.15  # noise alone gives 1, and any scene less
MIN_MOSAIC_LEVELS = 1.0


class _Encoding(NamedTuple):
    dtype: str
    channels: int
    to_bgr: int | None = None  # OpenCV's conversion, or None for BGR and grey


_COLOURS = {
    "mono": (1, None),
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    # ROS names a mosaic after its first two rows and columns, OpenCV after its second and third.
    "bayer_rggb": (1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2BGR),
}
_CAMERA_ENCODINGS = {
    **{f"{name}8": _Encoding("u1", *layout) for name, layout in _COLOURS.items()},
    **{f"{name}16": _Encoding("u2", *layout) for name, layout in _COLOURS.items()},
    **dict.fromkeys(("yuv422", "uyvy"), _Encoding("u1", 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), _Encoding("u1", 2, cv2.COLOR_YUV2BGR_YUY2)),
    "8UC1": _Encoding("u1", 1),
    "8UC3": _Encoding("u1", 3),
    "8UC4": _Encoding("u1", 4, cv2.COLOR_BGRA2BGR),
    "16UC1": _Encoding("u2", 1),
    "16UC3": _Encoding("u2", 3),
}
_ENCODINGS = _CAMERA_ENCODINGS | {"32FC1": _Encoding("f4", 1), "32FC2": _Encoding("f4", 2)}
# A plane of brightness, and then one of both colours: at half the size, but for nv24.
_SEMI_PLANAR = {
    "nv12": cv2.COLOR_YUV2BGR_NV12,
    "nv21": cv2.COLOR_YUV2BGR_NV21,
    "nv24": cv2.COLOR_YUV2BGR_NV12,
}


class ImageDecoder:
    """Turns the images of one camera into uint8 arrays: H×W×3 BGR, or H×W if it has no colour.

    `bits` is how many of a 16-bit image's bits are in use. By default it is read off all the
    values seen so far, so that a dark frame does not change the scale: use one decoder a camera.
    """

    def __init__(self, bits: int | None = None) -> None:
        self.depth = BitDepth(bits)

    def __call__(self, message: Any) -> np.ndarray:
        """Decode an `Image` or a `CompressedImage`. The result may share the message's memory."""
        if hasattr(message, "format"):
            if "zstd" not in message.format:
                return self.decompress(message.data, message.format)
            message = unpack_zstd(message.data)
        if message.encoding.lower() in _SEMI_PLANAR:
            return _from_planes(message)
        if message.encoding not in _CAMERA_ENCODINGS:
            raise _unknown(message.encoding)
        return self.develop(image_array(message), message.encoding)

    def decompress(self, data: Any, description: str = "") -> np.ndarray:
        """Decode the bytes of an image file. `description` is a `CompressedImage`'s `format`."""
        pixels = _decode_file(data)
        if pixels is None:
            kind = f"{description!r:.60}" if description else "readable"
            raise InputError(f"{len(data)} bytes are not a whole {kind} image")
        # The format reads "<the camera's encoding>; <codec> compressed <the stored encoding>".
        original, _, stored = description.partition(";")
        if pixels.ndim == 2 and original.startswith("bayer") and original in _CAMERA_ENCODINGS:
            return self.develop(pixels, original)
        swapped = pixels.ndim == 3 and "compressed rgb" in stored
        return self.develop(pixels, "rgb8" if swapped else "bgr8")

    def develop(self, pixels: np.ndarray, encoding: str = "bgr8") -> np.ndarray:
        """Bring values in this encoding, of 8 or 16 bits, to 8-bit BGR or grey."""
        if pixels.dtype == np.uint16:
            pixels = self.depth(pixels)
        elif pixels.dtype != np.uint8:
            raise InputError(f"the image holds {pixels.dtype} values, not 8-bit or 16-bit ones")
        conversion = _ENCODINGS[encoding].to_bgr
        if conversion is None:
            return np.ascontiguousarray(pixels)
        try:
            return cv2.cvtColor(pixels, conversion)
        except cv2.error:
            height, width = pixels.shape[:2]
            raise InputError(f"a {encoding} image cannot be {width}×{height}") from None


def image_array(message: Any) -> np.ndarray:
    """The values of an `Image` as they are, in this machine's byte order and without padding."""
    if message.encoding not in _ENCODINGS:
        raise _unknown(message.encoding)
    kind, channels, _ = _ENCODINGS[message.encoding]
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    height, width, step = message.height, message.width, message.step
    check_size(height, width)
    name = f"a {width}×{height} {message.encoding} image"
    pixel_bytes = channels * dtype.itemsize
    if step < width * pixel_bytes:
        raise InputError(f"{name} needs a step of at least {width * pixel_bytes}, not {step}")
    if len(message.data) < height * step:
        raise InputError(f"{name} needs {height * step} bytes, but has {len(message.data)}")
    strides = (step, pixel_bytes, dtype.itemsize)
    pixels: np.ndarray = np.ndarray((height, width, channels), dtype, message.data, 0, strides)
    pixels = pixels.astype(kind, copy=False)
    return pixels[..., 0] if channels == 1 else pixels


def image_fields(image: np.ndarray) -> dict[str, Any]:
    """The fields of the `Image` that holds this array, but for its header. `data` is an array."""
    height, width = image.shape[:2]
    layout = _Encoding(image.dtype.str[1:], image.size // (height * width))
    encoding = next((name for name, known in _ENCODINGS.items() if known == layout), None)
    if encoding is None:
        raise InputError(f"no image encoding holds {image.dtype} values of shape {image.shape}")
    data = np.ascontiguousarray(image, "<" + layout.dtype).reshape(-1).view(np.uint8)
    return {
        "height": height,
        "width": width,
        "encoding": encoding,
        "is_bigendian": 0,
        "step": data.size // height,
        "data": data,
    }


def fill_image(message: Any, image: np.ndarray) -> Any:
    """Put an array into a new rclpy `Image`, and return that message."""
    fields = image_fields(image)
    message.data.frombytes(memoryview(fields.pop("data")))  # assigning checks byte by byte
    for name, value in fields.items():
        setattr(message, name, value)
    return message


def grey(image: np.ndarray) -> np.ndarray:
    """A BGR image as H×W. One that has no colour stays as it is."""
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.shape[2:] == (3,) else image


def is_mosaic(image: np.ndarray) -> bool:
    """Test for a colour sensor's raw image, which a driver or a file has labelled as grey."""
    # Its pixels differ more from their neighbours than from the next but one, on both axes.
    if image.ndim == 3 and not np.array_equal(image[::8, ::8, 0], image[::8, ::8, 2]):
        return False
    levels = np.ascontiguousarray(image if image.ndim == 2 else image[..., 1])

    def step(rows: np.ndarray, apart: int) -> float:
        return cv2.norm(rows[apart:], rows[:-apart], cv2.NORM_L1) / rows[apart:].size

    return min(levels.shape) > 2 and all(
        step(rows, 1) > MIN_MOSAIC_RATIO * step(rows, 2) + MIN_MOSAIC_LEVELS
        for rows in (levels, levels.T.copy())
    )


def header_stamp_ns(message: Any) -> int:
    """Return the stamp of a header, of a message with one, or of one that has only a stamp."""
    head = getattr(message, "header", message)
    time = head.stamp if hasattr(head, "stamp") else head.timestamp  # as Foxglove's have it
    return int(time.sec) * 10**9 + int(time.nanosec)


def _from_planes(message: Any) -> np.ndarray:
    encoding, data = message.encoding.lower(), memoryview(message.data)
    height, width, step = message.height, message.width, message.step
    halves = 6 if encoding == "nv24" else 3  # of a byte, for each pixel
    if len(data) == height * step:  # some drivers count the second plane into the step or the rows
        if 2 * step >= halves * width:
            step = 2 * step // halves
        else:
            height = 2 * height // halves
    check_size(height, width)
    if height % 2 or width % 2:
        raise InputError(f"a {encoding} image cannot be {width}×{height}")
    if step < width or 2 * len(data) < halves * height * step:
        raise InputError(
            f"{len(data)} bytes in rows of {step} are not a {width}×{height} {encoding} image"
        )
    brightness = np.ndarray((height, width), "u1", data, 0, (step, 1))
    strides = (4 * step, 4, 1) if encoding == "nv24" else (step, 2, 1)  # of nv24, every other one
    colours = np.ndarray((height // 2, width // 2, 2), "u1", data, height * step, strides)
    planes = np.ascontiguousarray(brightness), np.ascontiguousarray(colours)
    return cv2.cvtColorTwoPlane(*planes, _SEMI_PLANAR[encoding])


def _decode_file(data: Any) -> np.ndarray | None:
    """Decode an image file, or return None. Pillow reads its size first, which OpenCV cannot."""
    try:
        width, height = Image.open(BytesIO(data), formats=FILE_FORMATS).size
    except Image.DecompressionBombError:
        raise InputError(f"a compressed image is over {MAX_SIDE} pixels a side") from None
    except Exception:  # each format has its own ways to be broken
        return None
    check_size(height, width)
    try:
        return cv2.imdecode(np.frombuffer(data, np.uint8), AS_STORED)
    except cv2.error:
        return None


def _unknown(encoding: str) -> InputError:
    return InputError(
        f"the encoding {encoding!r:.40} is not supported: use mono, bgr, rgb, bgra, rgba or "
        "bayer_* with 8 or 16 bits, yuv422, yuv422_yuy2, nv12, nv21, nv24, 8UC1 or 8UC3"
    )
