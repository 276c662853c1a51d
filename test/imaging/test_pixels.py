import array
import gzip
import pickle
import shutil
import struct
import subprocess
import tracemalloc
import zlib
from io import BytesIO
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.pixels import ImageDecoder, fill_image, image_array, image_fields
from dualbr_ros.imaging.rig import MAX_SIDE

MOSAICS = ("rggb", "bggr", "gbrg", "grbg")
CHANNELS = {"mono": 1, "bgr": 3, "rgb": 3, "bgra": 4, "rgba": 4}
CHANNELS |= {f"bayer_{mosaic}": 1 for mosaic in MOSAICS}
LAYOUTS = {f"{name}{bits}": (n, bits) for name, n in CHANNELS.items() for bits in (8, 16)}
LAYOUTS |= {"yuv422": (2, 8), "yuv422_yuy2": (2, 8), "8UC1": (1, 8), "8UC3": (3, 8)}
ORANGE = {"b": 30, "g": 120, "r": 220, "a": 255}
RAMP = np.arange(256, dtype=np.uint16).reshape(16, 16)
FUZZ = settings(max_examples=300, deadline=None, derandomize=True, database=None)


def noise(encoding):
    channels, bits = LAYOUTS[encoding]
    values = np.random.default_rng(0).integers(0, 1 << bits, (12, 16, channels), f"u{bits // 8}")
    return values.squeeze()


def message(pixels, encoding, *, big_endian=False, padding=0):
    ordered = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<"))
    rows = [row.tobytes() + b"\xff" * padding for row in ordered]
    height, width = pixels.shape[:2]
    sizes = {"height": height, "width": width, "step": len(rows[0])}
    return SimpleNamespace(**sizes, encoding=encoding, is_bigendian=big_endian, data=b"".join(rows))


def compressed(pixels, description, suffix=".png"):
    return SimpleNamespace(format=description, data=cv2.imencode(suffix, pixels)[1].tobytes())


def decode(message):
    return ImageDecoder()(message)


def mosaic_of_orange(mosaic):
    return np.tile(np.reshape([ORANGE[colour] for colour in mosaic], (2, 2)), (4, 4)).astype("u1")


def is_orange(image, tolerance=0):
    return abs(image.astype(int) - [ORANGE[colour] for colour in "bgr"]).max() <= tolerance


@pytest.mark.parametrize("order", ["bgr", "rgb", "bgra", "rgba"])
def test_channels_come_out_as_bgr(order):
    pixels = np.full((4, 6, len(order)), [ORANGE[colour] for colour in order], np.uint8)
    assert is_orange(decode(message(pixels, f"{order}8")))


@pytest.mark.parametrize("mosaic", MOSAICS)
def test_a_mosaic_is_named_after_its_top_left_pixels_whether_raw_or_compressed(mosaic):
    pixels, name = mosaic_of_orange(mosaic), f"bayer_{mosaic}"
    assert is_orange(decode(message(pixels, f"{name}8")))
    assert is_orange(decode(message(pixels.astype("u2") << 8, f"{name}16")))
    assert is_orange(decode(compressed(pixels, f"{name}8; png compressed {name}8")))


@pytest.mark.parametrize(("encoding", "order"), [("yuv422", "uyvy"), ("yuv422_yuy2", "yuyv")])
def test_yuv_is_bt601(encoding, order):
    orange = {"y": 136, "u": 74, "v": 178}
    pixels = np.tile(np.array([orange[name] for name in order], np.uint8), 12).reshape(4, 6, 2)
    assert is_orange(decode(message(pixels, encoding)), tolerance=2)


@pytest.mark.parametrize("encoding", LAYOUTS)
def test_padding_and_byte_order_change_nothing(encoding):
    plain = decode(message(noise(encoding), encoding))
    odd = decode(message(noise(encoding), encoding, big_endian=True, padding=3))
    assert odd.flags.c_contiguous
    assert np.array_equal(odd, plain)


@pytest.mark.parametrize(
    ("description", "stored"),
    [
        ("png", "bgr"),
        ("rgb8; png compressed bgr8", "bgr"),
        ("rgb8; png compressed rgb8", "rgb"),
        ("bgra8; png compressed bgra8", "bgra"),
    ],
)
def test_a_compressed_image_has_the_channel_order_that_its_format_ends_with(description, stored):
    pixels = np.full((4, 6, len(stored)), [ORANGE[colour] for colour in stored], np.uint8)
    assert is_orange(decode(compressed(pixels, description)))


def test_exif_does_not_turn_the_rows():
    exif, file = Image.Exif(), BytesIO()
    exif[0x0112] = 6  # turned by 90°
    Image.new("RGB", (48, 32)).save(file, "JPEG", exif=exif)
    assert ImageDecoder().decompress(file.getvalue()).shape == (32, 48, 3)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("at_the_top", [False, True])
def test_the_bits_in_use_fill_the_range(bits, at_the_top):
    values = (RAMP << bits - 8 | 1) << (16 - bits) * at_the_top
    assert np.array_equal(decode(message(values, "mono16")), RAMP)
    assert np.array_equal(decode(compressed(values, "mono16; png compressed mono16")), RAMP)


def test_a_dark_image_keeps_the_scale_of_the_bright_ones_before_it(caplog):
    decoder = ImageDecoder()
    decoder(message(RAMP << 4 | 1, "mono16"))
    assert np.array_equal(decoder(message(RAMP // 8 << 4 | 1, "mono16")), RAMP // 8)
    assert not caplog.text


def test_eight_bits_in_sixteen_are_not_darkened_in_silence(caplog):
    decode(message(RAMP, "mono16"))
    assert "taken as 10 bits" in caplog.text
    assert np.array_equal(ImageDecoder(bits=8)(message(RAMP, "mono16")), RAMP)


def test_a_dark_start_is_owned_up_to_and_the_number_of_bits_prevents_it(caplog):
    dark, bright = (message(levels << 4 | 1, "mono16") for levels in (RAMP // 8, RAMP))
    assert np.array_equal(ImageDecoder(bits=12)(dark), RAMP // 8)
    guessing = ImageDecoder()
    guessing(dark)
    assert np.array_equal(guessing(bright), RAMP)
    assert "seemed to use 10 bits uses 12" in caplog.text


@pytest.mark.parametrize("where", [np.s_[0, :4], np.s_[-1], np.s_[30:34, -4:]])
def test_a_counter_in_a_few_pixels_does_not_set_the_scale(where):
    levels = np.tile(RAMP, (4, 4))
    values, levels[where] = levels << 4 | 1, 255
    values[where] = 50_085
    assert np.array_equal(decode(message(values, "mono16")), levels)


def test_empty_low_bits_mean_a_dark_image_unless_it_clips_in_a_smaller_range(caplog):
    assert np.array_equal(decode(message(RAMP << 4, "mono16")), RAMP)
    assert not caplog.text
    assert np.array_equal(decode(message(RAMP[:15] << 4, "mono16")), RAMP[:15] >> 4)
    assert "images are dark: set its number of bits" in caplog.text


def planes(encoding, padding=0):
    """An 8×6 orange image: its rows of brightness, and then those of colour."""
    uv = bytes([178, 74] if encoding == "nv21" else [74, 178])
    colour = (
        (uv * 8 + bytes(2 * padding)) * 6 if encoding == "nv24" else (uv * 4 + bytes(padding)) * 3
    )
    data = (bytes([136] * 8) + bytes(padding)) * 6 + colour
    return {"height": 6, "width": 8, "step": 8 + padding, "encoding": encoding, "data": data}


@pytest.mark.parametrize(
    "fields",
    [
        *(planes(name, padding) for name in ("nv12", "nv21", "nv24") for padding in (0, 3)),
        planes("nv12") | {"step": 12, "encoding": "NV12"},
        planes("nv21") | {"height": 9},
    ],
)
def test_semi_planar_yuv_is_read_however_the_driver_counts_its_second_plane(fields):
    image = decode(SimpleNamespace(**fields))
    assert image.shape == (6, 8, 3)
    assert is_orange(image, tolerance=2)


def zstd(raw, compress):
    name = raw.encoding.encode()
    head = struct.pack("<IIBII", raw.height, raw.width, raw.is_bigendian, raw.step, len(name))
    return SimpleNamespace(format="zstd", data=head + name + compress(raw.data))


@pytest.mark.parametrize("compress", [zstandard.compress, gzip.compress, zlib.compress])
def test_the_zstd_transport_is_read_with_either_compressor_and_unpacks_no_more_than_an_image(
    compress,
):
    raw = message(noise("rgb16"), "rgb16", big_endian=True, padding=2)
    packed = zstd(raw, compress)
    assert np.array_equal(decode(packed), decode(raw))
    for end in (5, 30, len(packed.data) // 2):
        with pytest.raises(InputError, match="bytes"):
            decode(SimpleNamespace(format="zstd", data=packed.data[:end]))
    raw.data += bytes(1 << 24)
    bomb = zstd(raw, compress)
    tracemalloc.start()
    decode(bomb)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1 << 20


def test_values_past_the_given_bits_saturate():
    assert ImageDecoder(bits=10)(message(np.full((2, 2), 1024, "u2"), "mono16")).min() == 255


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"encoding": "p010"}, "'p010' is not supported"),
        ({"encoding": "32FC1"}, "'32FC1' is not supported"),
        ({"step": 47}, "step of at least 48, not 47"),
        ({"data": bytes(575)}, "needs 576 bytes, but has 575"),
        ({"height": 0}, "16×0 is empty"),
        ({"width": MAX_SIDE + 1}, f"over {MAX_SIDE} pixels a side"),
        ({"encoding": "yuv422", "width": 15}, "yuv422 image cannot be 15×12"),
    ],
)
def test_a_malformed_image_is_refused_with_the_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        decode(SimpleNamespace(**vars(message(noise("bgr8"), "bgr8")) | change))


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_half_a_compressed_image_is_refused(suffix):
    whole = compressed(cv2.resize(noise("bgr8"), (160, 120)), suffix[1:], suffix).data
    with pytest.raises(InputError, match="not a whole"):
        ImageDecoder().decompress(whole[: len(whole) // 2])


@pytest.mark.parametrize("side", [MAX_SIDE + 1, 30_000])
def test_a_small_file_of_a_huge_image_is_refused_before_it_is_unpacked(side):
    png = bytearray(compressed(noise("mono8"), "png").data)
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    decode(compressed(noise("mono8"), "png"))  # loads Pillow's readers
    tracemalloc.start()
    with pytest.raises(InputError, match=f"over {MAX_SIDE} pixels a side"):
        ImageDecoder().decompress(png)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1 << 20


def decodes_or_is_refused(message):
    try:
        image = decode(message)
    except InputError as error:
        return "\n" not in str(error)
    return image.dtype == np.uint8 and image.size and image.shape[2:] in ((), (3,))


SIDES = st.integers(0, 6) | st.integers(0, 2**32 - 1)


@FUZZ
@given(
    st.builds(
        SimpleNamespace,
        height=SIDES,
        width=SIDES,
        step=st.integers(0, 48) | SIDES,
        encoding=st.sampled_from([*LAYOUTS, "nv12", "nv24"]) | st.text(),
        is_bigendian=st.integers(0, 255),
        data=st.binary(min_size=288, max_size=288) | st.binary(),
    )
)
def test_any_raw_message_decodes_or_is_refused_in_one_line(fuzzed):
    assert decodes_or_is_refused(fuzzed)


@FUZZ
@given(
    st.sampled_from([".png", ".jpg", ".tiff", ".bmp", ".webp"]),
    st.sampled_from(["bgr8", "mono8", "bgra8"]),
    st.sampled_from(["", "bayer_rggb8; x", "rgb8; compressed rgb8", "yuv422", "zstd"]) | st.text(),
    st.dictionaries(st.integers(0, 200), st.integers(0, 255), max_size=3),
    st.none() | st.integers(0, 400),
)
@pytest.mark.filterwarnings("ignore::Warning:PIL")
def test_any_damaged_file_decodes_or_is_refused_in_one_line(suffix, kind, description, hits, end):
    fuzzed = compressed(noise(kind), description, suffix)
    fuzzed.data = bytes(hits.get(at, byte) for at, byte in enumerate(fuzzed.data))[:end]
    assert decodes_or_is_refused(fuzzed)


OURS = {
    "bgr8": noise("bgr8")[:, ::-1],
    "mono8": noise("mono8"),
    "mono16": noise("mono16"),
    "32FC1": noise("mono8") / np.float32(7),
    "32FC2": noise("yuv422") / np.float32(7),
}


@pytest.mark.parametrize("encoding", OURS)
def test_an_array_survives_a_message(encoding):
    filled = fill_image(SimpleNamespace(data=array.array("B")), OURS[encoding])
    assert filled.encoding == encoding
    assert np.array_equal(image_array(filled), OURS[encoding])


def test_an_array_that_no_encoding_holds_is_refused():
    with pytest.raises(InputError, match="no image encoding holds float64"):
        image_fields(np.zeros((2, 2)))


# The distribution's cv_bridge is built for the system's Python and NumPy, so it runs over there.
BRIDGE = """
import pickle, sys, numpy, cv_bridge
from sensor_msgs.msg import Image

bridge = cv_bridge.CvBridge()
def listed(array):
    return array.tolist(), array.dtype.str
def write(values, dtype, encoding):
    sent = bridge.cv2_to_imgmsg(numpy.array(values, dtype), encoding)
    names = "height", "width", "encoding", "is_bigendian", "step"
    return {name: getattr(sent, name) for name in names} | {"data": bytes(sent.data)}
def read(fields, wanted):
    return listed(bridge.imgmsg_to_cv2(Image(**fields), wanted))
def compress(values):
    sent = bridge.cv2_to_compressed_imgmsg(numpy.array(values, "u1"), "jpg")
    back = listed(bridge.compressed_imgmsg_to_cv2(sent, "bgr8"))
    return {"format": sent.format, "data": bytes(sent.data)}, back

calls = pickle.load(sys.stdin.buffer)
pickle.dump([globals()[name](*arguments) for name, *arguments in calls], sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def cv_bridge():
    python = "/usr/bin/python3"
    probe = [python, "-c", "import cv_bridge, sensor_msgs.msg"]
    if not shutil.which(python) or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("the system has no cv_bridge: apt install python3-cv-bridge")

    def call(*calls):
        command = [python, "-c", BRIDGE]
        done = subprocess.run(command, input=pickle.dumps(calls), capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return pickle.loads(done.stdout)

    return call


def test_what_cv_bridge_writes_decodes_as_cv_bridge_decodes_it(cv_bridge):
    names = [name for name in LAYOUTS if name != "yuv422_yuy2"]  # which only ROS 2's knows
    *written, (jpeg, from_jpeg) = cv_bridge(
        *(("write", noise(name).tolist(), f">u{noise(name).itemsize}", name) for name in names),
        ("compress", noise("bgr8").tolist()),
    )
    # cv_bridge converts no generic encoding, and develops a mosaic only at its own depth.
    wanted = {"8UC1": "passthrough", "8UC3": "passthrough", "mono8": "mono8", "mono16": "mono8"}
    wanted |= {f"bayer_{mosaic}16": "bgr16" for mosaic in MOSAICS}
    theirs = cv_bridge(*(("read", each, wanted.get(each["encoding"], "bgr8")) for each in written))
    for name, fields, (values, dtype) in zip(names, written, theirs, strict=True):
        expected = np.array(values) >> 8 * (np.dtype(dtype).itemsize - 1)
        ours = decode(SimpleNamespace(**fields))
        assert ours.shape == expected.shape, name
        assert abs(ours - expected).max() <= name.endswith("16"), name  # it rounds, we truncate
    assert abs(decode(SimpleNamespace(**jpeg)) - np.array(from_jpeg[0])).max() <= 2


def test_cv_bridge_reads_what_we_write(cv_bridge):
    messages = [image_fields(image) for image in OURS.values()]
    calls = (("read", each | {"data": each["data"].tobytes()}, "passthrough") for each in messages)
    for image, (values, dtype) in zip(OURS.values(), cv_bridge(*calls), strict=True):
        assert dtype == image.dtype
        assert np.array_equal(values, image)
