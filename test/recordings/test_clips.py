from datetime import datetime, timedelta
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dualbr_ros import InputError, open_camera
from dualbr_ros.recordings.bags.writer import BagWriter
from dualbr_ros.recordings.clips import Clip, ClipRecording
from dualbr_ros.recordings.timeline import Timeline

MS = 1_000_000


@pytest.fixture
def folder(tmp_path, picture):
    def folder(name, count):
        (tmp_path / name).mkdir()
        for number in range(count):
            cv2.imwrite(str(tmp_path / name / f"frame{number}.png"), picture(number))
        return tmp_path / name

    return folder


@pytest.fixture
def video(tmp_path, level):
    def video(
        name, numbers, codec="libx264", layout="yuv420p", images=None, turn=0, fps=30, **tags
    ):
        with av.open(str(tmp_path / name), "w") as file:
            stream = file.add_stream(codec, fps)
            stream.width, stream.height, stream.pix_fmt = 64, 48, layout
            for tag, value in tags.items():
                setattr(stream.codec_context, tag, value)
            if turn:
                stream.set_display_rotation(turn)
            for number in numbers:
                frame = images or av.VideoFrame.from_ndarray(level(number), "bgr24")
                frame.pts, frame.time_base = number, Fraction(1, fps)
                file.mux(stream.encode(frame))
            file.mux(stream.encode())
        return tmp_path / name

    return video


def test_a_folder_is_read_in_natural_order_without_what_else_lies_in_it(folder, picture):
    path = folder("é ü", 11)
    (path / "._frame0.png").write_text("what macOS leaves")
    (path / "times.csv").touch()
    (path / "frame3.png").rename(path / "Frame3.PNG")
    assert np.array_equal(list(Clip(path)), list(map(picture, range(11))))


def test_videos_take_their_time_from_the_rig_whatever_its_offsets(video, level, rig):
    rig = rig.model_copy(update={"gs": rig.gs.model_copy(update={"stamp_offset": 0.3})})
    pairs = list(ClipRecording(video("gs.mp4", range(3)), video("rs.mkv", range(3)), rig))
    assert [pair.stamp_ns for pair in pairs] == [0, 40 * MS, 80 * MS]
    assert [level.number(pair.rs) for pair in pairs] == [0, 1, 2]


def test_a_video_that_was_cut_off_gives_what_is_left_and_a_warning(video, rig):
    gs, rs = (video(name, range(20), "mjpeg", "yuvj420p") for name in ("gs.avi", "rs.avi"))
    rs.write_bytes(rs.read_bytes()[: rs.stat().st_size * 7 // 8])
    recording = ClipRecording(gs, rs, rig)
    assert 5 < len(list(recording)) < 20
    assert "rs.avi is cut off" in recording.warnings[0]


@pytest.mark.parametrize(
    ("suffix", "codec", "layout"),
    [
        *((suffix, "libx264", "yuv420p") for suffix in ("mp4", "mkv")),
        ("avi", "mjpeg", "yuvj420p"),
        ("mkv", "ffv1", "gray10le"),
        ("mov", "libx264", "yuv420p10le"),
    ],
)
def test_a_lost_frame_costs_only_its_own_pair(video, level, rig, suffix, codec, layout):
    gs = video(f"gs.{suffix}", [0, 1, 2, 4, 5, 6, 7, 8], codec, layout)
    rs = video(f"rs.{suffix}", [0, 1, 2, 3, 4, 7, 8], codec, layout)
    recording = ClipRecording(gs, rs, rig)
    found = [(p.stamp_ns / 40 / MS, level.number(p.gs), level.number(p.rs)) for p in recording]
    assert found == [(number,) * 3 for number in (0, 1, 2, 4, 7, 8)]
    assert all("had no pair" in warning for warning in recording.warnings)


@pytest.mark.parametrize("name", ["bare.h264", "reordered.avi"])
def test_a_video_without_usable_timestamps_is_read_in_its_order(video, level, rig, name):
    recording = ClipRecording(video(name, range(9)), video("rs.mp4", range(9)), rig)
    assert [level.number(p.gs) - level.number(p.rs) for p in recording] == [0] * 9
    assert not recording.warnings


def test_a_lost_first_frame_does_not_shift_the_others(video, level, rig):
    recording = ClipRecording(video("gs.mkv", range(1, 7)), video("rs.mkv", range(6)), rig)
    assert [(level.number(p.gs), level.number(p.rs)) for p in recording] == [
        (number, number) for number in range(1, 6)
    ]


@pytest.mark.parametrize("kind", ["ts", "nut"])
def test_an_encoders_delay_is_no_lost_frame(video, level, rig, kind):
    gs, rs = video(f"gs.{kind}", range(7)), video(f"rs.{kind}", range(7), max_b_frames=0)
    assert [level.number(p.gs) - level.number(p.rs) for p in ClipRecording(gs, rs, rig)] == [0] * 7
    recording = ClipRecording(gs, video(f"rs.{kind}", range(1, 7)), rig)
    assert "pairs may be off by a frame" in recording.warnings[0]


def test_a_camera_may_lose_every_other_frame(video, level, rig):
    recording = ClipRecording(video("gs.mp4", range(0, 9, 2)), video("rs.mp4", range(9)), rig)
    assert [level.number(pair.rs) for pair in recording] == [0, 2, 4, 6, 8]


def test_a_rotation_tag_does_not_turn_the_rows(video):
    turned = video("turned.mp4", [0], turn=90)
    with av.open(str(turned)) as file:
        assert next(file.decode()).rotation
    assert np.array_equal(list(Clip(turned)), list(Clip(video("plain.mp4", [0]))))


@pytest.mark.parametrize(
    ("layout", "bits"), [("gray16le", None), ("gray16le", 14), ("gray12le", 10), ("rgb48le", 12)]
)
def test_a_deep_video_fills_the_range_like_a_deep_image(video, layout, bits):
    levels = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint16)
    levels = levels if "rgb" in layout else levels[..., 0]
    frame = av.VideoFrame.from_ndarray(levels << (bits or 10) - 8 | 1, layout)
    (image,) = Clip(
        video("deep.mkv", [0], "ffv1", layout.replace("rgb48", "gbrp16"), frame), bits=bits
    )
    assert np.array_equal(image, levels[..., ::-1] if "rgb" in layout else levels)


@pytest.mark.parametrize("kind", ["folder", "stack.tif", "deep.mkv", "bag.mcap"])
def test_a_dark_start_does_not_mislead_the_scale_of_a_recording(tmp_path, level, kind):
    levels, path = [level(number)[..., 0] for number in range(9)], tmp_path / kind
    images = [image.astype("u2") << 4 | 1 for image in levels]  # the first four fit in 10 bits
    if kind == "folder":
        path.mkdir()
        for number, image in enumerate(images):
            cv2.imwrite(f"{path}/{number}.png", image)
    elif kind == "stack.tif":
        cv2.imwritemulti(str(path), images)
    elif kind == "bag.mcap":
        with BagWriter(path) as bag:
            for number, image in enumerate(images):
                bag.write_image("gs", image, number, "")
    else:
        with av.open(str(path), "w") as file:
            stream = file.add_stream("ffv1", 30, width=64, height=48, pix_fmt="gray16le")
            for image in images:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray16le")))
    assert np.array_equal([each.image for each in open_camera(path, fps=30)], levels)


def test_a_video_is_read_by_its_own_range_and_colour_matrix(video):
    planes = np.full((3, 48, 64), [[[134]], [[72]], [[182]]], np.uint8)
    frame = av.VideoFrame.from_ndarray(planes, "yuv444p")
    (image,) = Clip(video("hd.mkv", [0], "ffv1", "yuv444p", frame, colorspace=1, color_range=2))
    assert image[0, 0] == pytest.approx([30, 119, 219], abs=1)  # BT.709, from 0 to 255


@pytest.fixture
def named(tmp_path, picture):
    """Makes the folders of two cameras, from how each names image n, and which ones it has."""

    def named(gs_name, gs_numbers, rs_numbers, rs_name=None):
        for view, name, numbers in ("gs", gs_name, gs_numbers), ("rs", rs_name, rs_numbers):
            (tmp_path / view).mkdir()
            for n in numbers:
                cv2.imwrite(f"{tmp_path}/{view}/{(name or gs_name)(n)}.png", picture(n))
        return tmp_path / "gs", tmp_path / "rs"

    return named


def numbers(recording):
    found = [(pair.gs[0, 0, 0], pair.rs[0, 0, 0]) for pair in recording]
    assert all(gs == rs for gs, rs in found)
    return [gs for gs, _ in found]


START_MS = 1_700_000_000_880


def date(n):
    return datetime(1970, 1, 1) + timedelta(milliseconds=START_MS + 40 * n)


@pytest.mark.parametrize(
    ("name", "start_ms"),
    [
        (lambda n: (START_MS + 40 * n) * MS, START_MS),
        (lambda n: f"cam0_{(START_MS + 40 * n) * 1000}", START_MS),
        (lambda n: f"{7 - n}-{START_MS + 40 * n}", START_MS),
        (lambda n: f"{(START_MS + 40 * n) / 1000}".removesuffix(".0"), START_MS),
        (lambda n: "{}_{}".format(*divmod((START_MS + 40 * n) * MS, 10**9)), START_MS),
        (lambda n: "{}.{}".format(*divmod((START_MS + 40 * n) * MS, 10**9)), START_MS),
        (lambda n: "{}.{:09}".format(*divmod((START_MS + 40 * n) * MS, 10**9)), START_MS),
        (lambda n: date(n).isoformat(timespec="milliseconds"), START_MS),
        (lambda n: f"{date(n):cam1_%Y%m%d_%H%M%S_%f}", START_MS),
        (lambda n: f"{date(n):%Y%m%d%H%M%S%f}"[:-3], START_MS),
        (lambda n: f"{date(n):%Y-%m-%d_%H-%M-%S}_{n:03}", 0),
        (lambda n: f"{date(0):%Y%m%d_%H%M%S%f}_{n:04}", 0),
        (lambda n: f"{(880 + 40 * n) / 1000:g}".replace(".", ","), 880),
        (lambda n: f"{n}_exposure{n % 3}", 0),
        (lambda n: 10**17 + 40 * n, 0),
        (lambda n: f"t={(880 + 40 * n) / 1000:g}s", 880),
        (lambda n: (880 + 40 * n) * MS, 880),
        (lambda n: f"1700000000_{n:06}", 0),
        (lambda n: f"frame_{n + 98:02}", 0),
    ],
)
def test_names_that_are_stamps_or_numbers_show_what_was_lost(named, rig, name, start_ms):
    recording = ClipRecording(*named(name, [1, 2, 3, 5, 6, 7], [0, 1, 3, 4, 5, 6]), rig)
    assert numbers(recording) == [1, 3, 5, 6]
    assert [pair.stamp_ns / MS - start_ms for pair in recording] == [40, 120, 200, 240]


@pytest.mark.parametrize("clock", [lambda n: f"{3 + n / 25:.3f}", lambda n: (3000 + 40 * n) * MS])
def test_a_clock_in_the_names_outranks_a_count_of_the_saved_images(named, rig, clock):
    gs, rs = [0, 1, 3, 4, 5], [0, 1, 2, 3, 5]
    names = [lambda n, own=own: f"{own.index(n)}_{clock(n)}" for own in (gs, rs)]
    recording = ClipRecording(*named(names[0], gs, rs, names[1]), rig)
    assert numbers(recording) == [0, 1, 3, 5]
    assert [pair.stamp_ns / MS for pair in recording] == [3000, 3040, 3120, 3200]


def test_stamps_in_names_take_the_rigs_offsets_or_else_the_remedy_is_named(named, rig):
    paths = named(lambda n: START_MS + 40 * n, range(4), range(4), lambda n: START_MS + 40 * n + 15)
    recording = ClipRecording(*paths, rig)
    assert numbers(recording) == [0, 1, 2, 3]
    assert "starts 0.015 s after the GS view; check the rig's stamp_offset" in recording.warnings[0]
    recording = ClipRecording(*paths, rig.changed(rs={"stamp_offset": -0.015}))
    assert (next(iter(recording)).stamp_ns, recording.warnings) == (START_MS * MS, [])


@pytest.mark.parametrize(
    ("rs_name", "rs_numbers"),
    [
        (lambda n: n + 1, range(12)),
        (lambda n: f"take.{n}", range(12)),
        (lambda n: n + 500, [0, 1, 2, *range(4, 12)]),
    ],
)
def test_each_camera_may_count_in_its_own_way(named, rig, rs_name, rs_numbers):
    assert numbers(ClipRecording(*named(str, range(12), rs_numbers, rs_name), rig)) == [*rs_numbers]


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.sets(st.integers(1, 58), max_size=20), st.integers(0, 2**32 - 1))
def test_lost_frames_are_found_through_jitter(lost, seed):
    slots = [slot for slot in range(60) if slot not in lost or slot % 4 == 0]
    ticks = np.multiply(slots, 1000) + np.random.default_rng(seed).integers(-100, 100, len(slots))
    assert Timeline(ticks.tolist()).slots == slots


@pytest.mark.parametrize("files", [1, 2])
def test_the_pages_of_tiff_stacks_are_a_cameras_images(tmp_path, picture, monkeypatch, files):
    monkeypatch.setattr("dualbr_ros.recordings.image_files.PIXELS_AT_A_TIME", 2 * 32 * 32)
    images = np.array([picture(number) for number in range(10)])
    for number, part in enumerate(np.split(images, files)):
        thumbnail = np.zeros((8, 8), np.uint8)
        cv2.imwritemulti(f"{tmp_path}/{number}.tif", [*part.astype("u2") << 4 | 1, thumbnail])
    assert np.array_equal(list(Clip(tmp_path / "0.tif" if files == 1 else tmp_path)), images)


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


@pytest.mark.parametrize(("fps", "rs_numbers"), [(50, [0, 2, 4, 6]), (75, [0, 3, 6, 9])])
def test_videos_of_two_rates_pair_by_their_times(video, level, rig, fps, rs_numbers):
    gs, rs = video("gs.mp4", range(4), fps=25), video("rs.mp4", range(4 * fps // 25), fps=fps)
    pairs = list(recording := ClipRecording(gs, rs, rig))
    assert [pair.stamp_ns for pair in pairs] == [0, 40 * MS, 80 * MS, 120 * MS]
    assert [level.number(pair.rs) for pair in pairs] == rs_numbers
    assert f"has 25 fps and the RS video {fps}" in recording.warnings[0]


def test_two_playback_rates_mean_nothing(video, level, rig):
    gs, rs = video("gs.mp4", range(4), fps=25), video("rs.mp4", range(4), fps=30)
    recording = ClipRecording(gs, rs, rig)
    assert ([level.number(pair.rs) for pair in recording], recording.warnings) == ([0, 1, 2, 3], [])


def test_an_imu_file_goes_with_stamped_images(tmp_path, picture, rig):
    start_ns, imu = 1_700_000_000 * 10**9, tmp_path / "imu.csv"
    (images := tmp_path / "data").mkdir()
    for number in range(3):
        cv2.imwrite(str(images / f"{start_ns + 40 * MS * number}.png"), picture(number))
    rows = [f"{start_ns + ms * MS}, {ms}, 0, 0, 0, 0, 9.8" for ms in range(0, 200, 20)]
    imu.write_text("\r\n".join(["#timestamp [ns],w_x,w_y,w_z,a_x,a_y,a_z", *rows]), "utf-8-sig")
    pairs = list(ClipRecording(images, images, rig, imu=imu))
    assert [[it.rate[0] for it in pair.gyro] for pair in pairs] == [
        *([0, 20, 40, 60], [80, 100], [120, 140])
    ]
    assert next(iter(open_camera(images, imu_topic=str(imu)))).accel[0].force == (0, 0, 9.8)
    imu.write_text(imu.read_text("utf-8-sig").replace(",", ";"))  # as a spreadsheet may save it
    again = ClipRecording(images, images, rig, imu=imu)
    assert [pair.imu for pair in again] == [pair.imu for pair in pairs]

    imu.write_text("\n".join([f"{start_ns},n/a,0,0", *rows[1:]]))
    assert "skipped rows" in ClipRecording(images, images, rig, imu=imu).warnings[0]

    for text, cause in {
        "time,ax,ay,az,wx,wy,wz\n1,0,0,9.8,0,0,0": "the columns should be",
        "1.7e18,0,0,0": "a stamp in whole ns",
    }.items():
        imu.write_text(text)
        with pytest.raises(InputError, match=cause):
            ClipRecording(images, images, rig, imu=imu)
    with pytest.raises(InputError, match="only a bag has topics"):
        ClipRecording(images, images, rig, imu="/imu")
