import numpy as np
import pytest

from dualbr_ros.evaluate.metrics.reference import Metrics, TruthSet, match_by_time, subsets
from dualbr_ros.recordings.recording import Truth

TIMES = list(range(10, 180, 20))  # nine frames in an exposure of 180


def flat(level, shape=(8, 8, 3)):
    return np.full(shape, level, np.uint8)


def matched(true_times):
    truth = [Truth(time, flat(0)) for time in true_times]
    return {number: true.stamp_ns for number, true in match_by_time(TIMES, truth).items()}


def test_a_slower_truth_scores_only_the_frames_that_it_shows():
    assert matched([33, 93, 153]) == {1: 33, 4: 93, 7: 153}


def test_a_faster_truth_gives_each_frame_its_nearest():
    assert list(matched(range(1, 180, 5)).values()) == [time + 1 for time in TIMES]


def test_subsets_run_evenly_from_the_first_frame_to_the_last():
    assert subsets([*range(9)]) == {3: [0, 4, 8], 5: [0, 2, 4, 6, 8], 9: [*range(9)]}
    assert subsets([*range(7)]) == {3: [0, 3, 6], 7: [*range(7)]}
    assert subsets([0]) == subsets([0, 1]) == {}


def test_each_figure_is_the_mean_over_its_own_frames_or_steps():
    def distance(a, b):
        return abs(int(a[0, 0, 0]) - int(b[0, 0, 0]))

    reference = TruthSet(TIMES, [Truth(time, flat(0)) for time in TIMES], Metrics(lpips=distance))
    levels = np.array([1, 50, 2, 50, 4, 50, 8, 50, 16])
    figures = reference.score(list(map(flat, levels)), ["lpips"])
    psnr = 20 * np.log10(255 / levels)
    assert figures["psnr"] == pytest.approx(psnr.mean())
    assert figures["subsets"]["3"]["psnr"] == pytest.approx(psnr[::4].mean())
    assert figures["instants"]["6"]["psnr"] == pytest.approx(psnr[6])
    assert figures["subsets"]["3"]["lpips"] == (1 + 4 + 16) / 3
    assert figures["subsets"]["3"]["tlp"] == (3 + 12) / 2
    assert figures.keys() == {"psnr", "sharpness", "lpips", "tlp", "subsets", "instants"}


def test_a_mono_truth_scores_colour_frames_in_grey():
    reference = TruthSet([0], [Truth(0, flat(100, (8, 8)))], Metrics())
    assert reference.score([flat(101)], [])["psnr"] == pytest.approx(20 * np.log10(255))


def test_a_matched_tone_keeps_the_psnr_from_before_and_does_not_count_as_blur(view):
    figures = TruthSet([0], [Truth(0, view())], Metrics(match_tone=True)).score([view() // 2], [])
    assert figures["unmatched_psnr"] < 15 < 45 < figures["psnr"]
    assert figures["sharpness"] == pytest.approx(1, abs=0.01)
