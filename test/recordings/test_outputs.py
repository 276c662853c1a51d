import numpy as np
import pytest

from dualbr_ros.errors import InputError
from dualbr_ros.recordings import outputs
from dualbr_ros.recordings.clips import Clip
from dualbr_ros.recordings.recording import Pair


def frames(*shapes):
    images = [np.full(shape, 50 * number, np.uint8) for number, shape in enumerate(shapes)]
    return [outputs.SharpFrame(image, 0, Pair(image, image, 0)) for image in images]


@pytest.mark.parametrize("shape", [(33, 47, 3), (33, 47)])
def test_a_video_keeps_every_frame_and_rounds_odd_sides_up(tmp_path, shape):
    outputs.write_video(tmp_path / "out.mp4", frames(shape, shape, shape), 30)
    images = np.array(list(Clip(tmp_path / "out.mp4")))
    assert images.shape == (3, 34, 48, 3)
    assert images.mean(axis=(1, 2, 3)) == pytest.approx([0, 50, 100], abs=4)


def test_a_video_cannot_change_size(tmp_path):
    with pytest.raises(InputError, match="change size"):
        outputs.write_video(tmp_path / "out.mp4", frames((32, 32), (32, 48)), 30)


def write(folder, count, overwrite):
    with outputs.written_folder(folder, overwrite, outputs.is_frame_folder) as draft:
        outputs.write_folder(draft, frames(*[(2, 2)] * count))
    return len(list(folder.glob("*.png")))


def test_a_folder_is_replaced_only_when_asked_and_only_if_it_is_ours(tmp_path):
    assert write(tmp_path, 3, overwrite=False) == 3  # it was there, but empty
    with pytest.raises(InputError, match="--overwrite"):
        write(tmp_path, 2, overwrite=False)
    assert write(tmp_path, 2, overwrite=True) == 2
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match="holds files that this command did not write"):
        write(tmp_path, 1, overwrite=True)
    with pytest.raises(InputError, match="is a file"):
        write(tmp_path / "thesis.tex", 1, overwrite=True)
