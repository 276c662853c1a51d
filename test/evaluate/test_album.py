import numpy as np
import pytest

from dualbr_ros import Rig
from dualbr_ros.evaluate.scene import SceneEvaluation
from dualbr_ros.evaluate.scoring import Outcome
from dualbr_ros.recordings.recording import Pair, Truth

RIG = Rig.load("sim")


@pytest.mark.parametrize("budget", [60_000, 200_000])
def test_the_pictures_keep_to_their_budget_and_still_span_the_recording(view, budget):
    scene = SceneEvaluation("run", RIG, metrics=(), picture_bytes=budget, clip_start=7)
    for number in range(60):
        times = RIG.frame_times_ns(number * RIG.period_ns, 3)
        true = np.stack([view(5 * number + k) for k in range(3)])
        pair = Pair(view(), view(1), number * RIG.period_ns, tuple(map(Truth, times, true)))
        scene.add(pair, [Outcome("m", true + np.uint8(9 if number == 41 else 1), times)])
    album = scene.result().album
    size = sum(shot.size for shot in album.clip + album.worst + album.stills)
    assert 0.5 * budget < size < 1.1 * budget
    assert [shot.pair for shot in album.clip] == list(range(7, 7 + len(album.clip)))
    assert (album.worst[0].pair, album.worst[0].frames) == (41, [0, 1, 2])
    stride = album.stills[1].pair
    assert [shot.pair for shot in album.stills] == list(range(0, 60, stride))
