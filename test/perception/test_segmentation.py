from collections import Counter

import cv2
import numpy as np
import pytest

from dualbr_ros import InputError
from dualbr_ros.perception.segmentation import MotionSegmenter, score_masks
from dualbr_ros.perception.segmentation.labels import match_ids
from dualbr_ros.perception.segmentation.sam import SamSegmenter


@pytest.mark.parametrize("alone", [False, True], ids=["with a lens and velocity", "images alone"])
def test_moving_objects_are_found_and_keep_their_ids(drive, alone):
    run = drive(24)
    segment = MotionSegmenter(None if alone else run.lens)
    scores, partners = [], Counter()
    for index, (stamp_ns, it) in enumerate(run.frames):
        labels = segment(it.image, stamp_ns, None if alone else it.velocity)
        if index >= 6:
            scores += score_masks(labels, it.labels)
            matches = match_ids(it.labels, labels).items()
            partners.update((true, ours) for true, (ours, iou) in matches if iou > 0.5)
    assert np.mean(scores) > 0.6
    assert len(partners) <= len({true for true, _ in partners}) + 2


def test_parallax_alone_gives_no_instance(drive):
    run = drive(30, objects=0)
    segment = MotionSegmenter(run.lens)
    assert not any(segment(it.image, ns, it.velocity).any() for ns, it in run.frames)


def test_an_instance_counts_for_one_object_only():
    true = np.repeat([[0, 1, 2, 2]], 4, axis=0)
    assert score_masks(np.repeat([[0, 7, 7, 7]], 4, axis=0), true) == pytest.approx([0, 2 / 3])


def test_sam_outlines_what_a_prompt_points_at():
    pytest.importorskip("transformers")
    try:
        segment = SamSegmenter(grid=2)
    except InputError as error:
        pytest.skip(str(error))
    true = np.zeros((120, 160), np.uint8)
    cv2.circle(true, (40, 30), 22, 1, -1)  # under a point of the grid
    cv2.rectangle(true, (65, 50), (100, 75), 2, -1)
    image = np.array([[200, 200, 200], [30, 30, 220], [160, 60, 20]], np.uint8)[true]
    assert min(score_masks(segment(image, 0, prompts=[(80, 60)]), true)) > 0.85
