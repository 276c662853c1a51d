"""The command that trains the refiner, and its footage."""

import cv2
import numpy as np
from safetensors.torch import load_file

from dualbr_ros.reconstruct.physics.refiner.model import Refiner
from dualbr_ros.reconstruct.physics.refiner.shipped import WEIGHTS
from dualbr_ros.training.refiner.__main__ import main
from dualbr_ros.training.refiner.collage import Collage
from dualbr_ros.training.refiner.examples import solve_collages
from dualbr_ros.training.refiner.loop import gain_db, train


def test_a_seed_gives_one_scene_whose_gs_view_is_the_mean_of_its_true_frames():
    (gs, rs, truth), again = (next(Collage(3).shots()) for _ in range(2))
    assert all(map(np.array_equal, (gs, rs, truth), again))
    mean = np.sqrt(np.mean(truth.astype(float) ** 2, axis=0)).round().astype(np.uint8)
    assert cv2.PSNR(gs, mean) > max(cv2.PSNR(gs, frame) for frame in truth) + 3


def test_a_few_steps_lower_the_error_of_the_scene_that_they_see():
    pairs = solve_collages(range(1))
    assert gain_db(Refiner(), pairs) == 0
    assert gain_db(train(pairs, 40), pairs) > 0.2


def test_the_command_writes_weights_that_fit_in_place_of_the_shipped_ones(tmp_path):
    main([str(out := tmp_path / "weights.safetensors"), "--scenes", "1", "--steps", "2"])
    ours, shipped = ({name: x.shape for name, x in load_file(p).items()} for p in (out, WEIGHTS))
    assert ours == shipped
