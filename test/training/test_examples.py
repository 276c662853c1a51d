import numpy as np
import pytest
import torch

from dualbr_ros.config import config_path
from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.network import inputs
from dualbr_ros.reconstruct.network.config import NetworkConfig
from dualbr_ros.training.examples import Batch, Examples
from dualbr_ros.training.recipe import Recipe

RIG = Rig.load(config_path("rigs/sim.yaml"))


def examples(pairs, variant="full", rig=RIG, **keys):
    recipe, config = Recipe(version=1, **keys), NetworkConfig(variant=variant, frames=3)
    return Examples([pair.copy for pair in pairs], recipe, config, rig)


def numbered(count, side=32):
    return [np.full((5, side, side, 3), number, np.uint8) for number in range(count)]


def number_of(example):
    return round(255 * example.images.mean().item())


def test_a_crop_keeps_its_rows_true_times():
    rows = np.broadcast_to(np.arange(97, dtype=np.uint8)[:, None, None], (5, 97, 64, 3))
    drawn = [examples([rows], crop=32).draw(number) for number in range(8)]
    for images, encoding in drawn:
        assert images.shape == (5, 3, 32, 32)
        frame_rows = torch.tensor([0, 48, 96]).view(3, 1, 1)
        torch.testing.assert_close(encoding, (255 * images[1, 0, :, :1]).round() - frame_rows)
    assert len({example.encoding.min().item() for example in drawn}) > 4


@pytest.mark.parametrize("scan", ["top_down", "bottom_up"])
def test_augmented_pairs_still_obey_their_encoding(scan):
    """In a scene whose level is the time, RS minus a frame is that row's delay."""
    rig = RIG.model_copy(update={"rs": RIG.rs.model_copy(update={"scan": scan})})
    timing, pair = rig.shutters(48)[1], np.empty((5, 48, 40, 3), np.uint8)
    pair[0], pair[2:] = 120, np.array([40, 120, 200]).reshape(3, 1, 1, 1)
    row_times = timing.top + timing.sweep * (np.arange(48) + 0.5) / 48
    pair[1] = 240 * row_times[:, None, None] / rig.gs.exposure
    augment, directions = ("mirror", "channel_reversal", "time_reversal"), set()
    for number in range(12):
        images, encoding = examples([pair], "tiny", rig, crop=32, augment=augment).draw(number)
        direction = (images[4] - images[2]).mean().sign().item()
        delays = direction * (images[1] - images[2:])[:, 0, :, :1] * 255 / 240
        torch.testing.assert_close(encoding, delays, atol=0.005, rtol=0)
        assert (encoding.diff(dim=1) > 0).all()
        directions.add(direction)
    assert directions == {-1, 1}


def test_mirroring_channel_reversal_and_dimming_treat_all_images_alike():
    image = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    source = examples([np.stack([image] * 5)], augment=("mirror", "channel_reversal", "dimming"))
    plain, seen = inputs.planes(RIG, torch.from_numpy(image)), set()
    for number in range(40):
        images = source.draw(number).images
        gain = images.mean() / plain.mean()
        forms = plain, plain.flip(2), plain.flip(0), plain.flip(0, 2)
        (form,) = (k for k, form in enumerate(forms) if torch.allclose(images, gain * form))
        seen.add((form, bool(gain < 0.999)))
    assert len(seen) == 8


def test_each_epoch_takes_every_pair_once_in_a_new_order():
    order = [number_of(examples(numbered(7)).draw(number)) for number in range(14)]
    assert sorted(order[:7]) == sorted(order[7:]) == list(range(7))
    assert order[:7] != order[7:]


def test_ranks_share_out_the_batches_of_one_process_from_any_step():
    def numbers(steps, rank, ranks):
        shares = examples(numbered(7), batch=4).batches(steps, rank, ranks)
        return np.array([[number_of(example) for example in share] for share in shares])

    alone = numbers(range(5), 0, 1)
    assert alone.shape == (5, 4)
    for rank in range(2):
        np.testing.assert_array_equal(numbers(range(2, 5), rank, 2), alone[2:, rank::2])


def test_pairs_of_two_sizes_are_refused():
    source = examples(numbered(1) + numbered(1, side=40))
    with pytest.raises(InputError, match="32×32 and 40×40 cannot share a batch"):
        Batch.of([source.whole(0), source.whole(1)], torch.device("cpu"))
