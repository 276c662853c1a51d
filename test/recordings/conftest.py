import av
import numpy as np
import pytest

from dualbr_ros.imaging.rig import Rig


@pytest.fixture
def rig():
    """A pair every 40 ms, with a GS exposure of 10 ms."""
    gs, rs = {"exposure": 0.01}, {"exposure": 0.001, "line_delay": 1e-4}
    return Rig(version=1, frame_period=0.04, gs=gs, rs=rs)


@pytest.fixture(scope="session")
def picture():
    """Makes an image that no codec can shrink, with its number in its first value."""

    def picture(number, size=(32, 32)):
        image = np.random.default_rng(number).integers(0, 256, (*size[::-1], 3), np.uint8)
        image[0, 0, 0] = number
        return image

    return picture


@pytest.fixture(scope="session")
def level():
    """Makes a textured image whose mean tells its number, even after lossy compression."""

    def level(number):
        texture = np.random.default_rng(number).integers(-4, 5, (48, 64, 1))
        return (texture + 20 + 10 * number).repeat(3, axis=2).astype(np.uint8)

    level.number = lambda image: round((image.mean() - 20) / 10)
    return level


@pytest.fixture(scope="session")
def encoded(level):
    """Makes the packets of a video of `level`s, with B-frames and a key frame at every fifth."""

    def encoded(count, codec="libx264"):
        encoder = av.CodecContext.create(codec, "w")
        encoder.width, encoder.height, encoder.pix_fmt = 64, 48, "yuv420p"
        own = "keyint=5:scenecut=0:bframes=1:b-adapt=0:open-gop=0"
        encoder.options = {"x264-params": own, "x265-params": own + ":log-level=none"}
        frames = [av.VideoFrame.from_ndarray(level(number), "bgr24") for number in range(count)]
        for number, frame in enumerate(frames):
            frame.pts = number
        return [packet for frame in (*frames, None) for packet in encoder.encode(frame)]

    return encoded
