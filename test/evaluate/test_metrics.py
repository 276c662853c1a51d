import cv2
import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from dualbr_ros.evaluate.metrics import image as metrics
from dualbr_ros.imaging.pixels import grey

SPOILERS = {
    "noise": lambda image: cv2.add(
        image, np.random.default_rng(0).integers(0, 30, image.shape, "u1")
    ),
    "blur": lambda image: cv2.blur(image, (9, 1)),
    "negative": lambda image: 255 - image,
    "white": lambda image: np.full_like(image, 255),
}


@pytest.mark.parametrize("spoil", SPOILERS)
@pytest.mark.parametrize("colour", [True, False])
def test_psnr_and_ssim_are_those_of_scikit_image(view, spoil, colour):
    truth = view() if colour else grey(view())
    image = SPOILERS[spoil](truth)
    assert metrics.psnr(image, truth) == pytest.approx(peak_signal_noise_ratio(truth, image))
    expected = structural_similarity(truth, image, channel_axis=2 if colour else None)
    assert metrics.ssim(image, truth) == pytest.approx(expected, abs=1e-5)


def test_a_perfect_image_has_a_finite_score(view):
    assert (metrics.psnr(view(), view()), metrics.ssim(view(), view())) == (100, 1)


def test_tof_is_the_error_of_the_motion_in_pixels(view):
    start, by_one, by_three = (view(x, (160, 120)) for x in (0, 1, 3))
    true = metrics.flow(start, by_three)
    assert metrics.flow_error(metrics.flow(start, by_one), true) == pytest.approx(2, abs=0.1)
    assert metrics.flow_error(metrics.flow(start, start), true) == pytest.approx(3, abs=0.1)


def test_matching_the_tone_forgives_gain_and_not_a_shift(view):
    truth = view()[None]
    tinted = (truth * [0.7, 0.8, 0.9] + 10).round().astype(np.uint8)
    assert abs(metrics.match_tone(tinted, truth).astype(int) - truth).max() <= 1
    assert metrics.psnr(metrics.match_tone(view(4)[None], truth)[0], truth[0]) < 20


def test_sharpness_is_the_share_of_the_true_contrast_that_is_in_its_place(view):
    def sharpness(image):
        return metrics.sharpness([image], [view()])

    assert sharpness(view() // 2) == pytest.approx(0.5, abs=0.01)
    assert sharpness(SPOILERS["noise"](view())) == pytest.approx(1, abs=0.03)
    assert sharpness(view(4)) < 0.5
