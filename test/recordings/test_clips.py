import cv2
import numpy as np
import pytest

from dualbr_ros.errors import InputError
from dualbr_ros.recordings.clips import Clip, ClipRecording

MS = 1_000_000


@pytest.fixture
def folder(tmp_path, picture):
    def folder(name, count):
        (tmp_path / name).mkdir()
        for number in range(count):
            cv2.imwrite(str(tmp_path / name / f"frame{number}.png"), picture(number))
        return tmp_path / name

    return folder


def video(path, count):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, (64, 48))
    for number in range(count):
        noise = np.random.default_rng(number).integers(0, 5, (48, 64, 3), np.uint8)
        writer.write(noise + 10 * number)
    writer.release()
    return path


def test_a_folder_is_read_in_natural_order_without_what_else_lies_in_it(folder, picture):
    path = folder("é ü", 11)
    (path / "._frame0.png").write_text("what macOS leaves")
    (path / "times.csv").touch()
    (path / "frame3.png").rename(path / "Frame3.PNG")
    assert np.array_equal(list(Clip(path)), list(map(picture, range(11))))


def test_videos_take_their_time_from_the_rig_whatever_its_offsets(tmp_path, rig):
    rig = rig.model_copy(update={"gs": rig.gs.model_copy(update={"stamp_offset": 0.3})})
    pairs = list(ClipRecording(video(tmp_path / "gs.avi", 3), video(tmp_path / "rs.avi", 3), rig))
    assert [pair.stamp_ns for pair in pairs] == [0, 40 * MS, 80 * MS]
    assert [round(pair.rs.mean() / 10) for pair in pairs] == [0, 1, 2]


def test_a_video_that_was_cut_off_gives_what_is_left_and_a_warning(tmp_path, rig):
    gs, rs = video(tmp_path / "gs.avi", 20), video(tmp_path / "rs.avi", 20)
    rs.write_bytes(rs.read_bytes()[: rs.stat().st_size * 3 // 4])
    recording = ClipRecording(gs, rs, rig)
    assert 5 < len(list(recording)) < 20
    assert "rs.avi is cut off" in recording.warnings[0]


def test_a_bad_file_costs_only_its_pair_and_is_named(folder, rig):
    gs, rs = folder("gs", 3), folder("rs", 3)
    (rs / "frame1.png").write_text("no image")
    recording = ClipRecording(gs, rs, rig)
    assert [pair.rs[0, 0, 0] for pair in recording] == [0, 2]
    assert "frame1.png: 8 bytes are not a whole readable image" in recording.warnings[0]


def test_folders_of_different_lengths_are_refused_as_they_could_pair_wrongly(folder, rig):
    with pytest.raises(InputError, match=r"has 3 images and .* has 2"):
        ClipRecording(folder("gs", 3), folder("rs", 2), rig)


def test_what_holds_no_images_is_refused(tmp_path):
    (tmp_path / "notes.mp4").write_text("no video")
    for name, cause in {"": "no images here", "notes.mp4": "not a video", "x": "no such"}.items():
        with pytest.raises(InputError, match=cause):
            Clip(tmp_path / name)


@pytest.mark.parametrize(
    ("count", "timing", "second_pair"),
    [
        (16, {}, {8: 42.5, 9: 47.5}),
        (4, {"truth_in_exposure": True}, {2: 42.5, 3: 47.5}),
        (13, {"truth_fps": 250}, {10: 42, 11: 46}),
    ],
)
def test_truth_is_placed_in_time(folder, rig, count, timing, second_pair):
    truth = folder("truth", count)
    _, pair = ClipRecording(folder("gs", 2), folder("rs", 2), rig, truth=truth, **timing)
    assert {true.image[0, 0, 0]: true.stamp_ns / MS for true in pair.truth} == second_pair


@pytest.mark.parametrize(("count", "remedy"), [(5, "--truth-fps"), (6, "--truth-in-exposure")])
def test_truth_of_unclear_timing_is_refused(folder, rig, count, remedy):
    with pytest.raises(InputError, match=remedy):
        ClipRecording(folder("gs", 2), folder("rs", 2), rig, truth=folder("truth", count))
