import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dualbr_ros import InputError, Rig
from dualbr_ros.config import config_path
from dualbr_ros.imaging.rig import STAMP_SHARE

CLEAN = """\
version: 1
frame_period: 0.05
gs:
  exposure: 0.018
rs:
  exposure: 0.002
  line_delay: 0.00002
  rows: 800
"""
LENS = {"resolution": (640, 480), "intrinsics": (500, 500, 320, 240)}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("rig") / "rig.yaml"

    def load(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Rig.load(path)

    return load


@pytest.mark.parametrize("path", sorted(config_path("rigs").iterdir()), ids=lambda path: path.stem)
def test_a_shipped_rig_survives_saving(path, tmp_path):
    Rig.load(path).save(tmp_path / "copy.yaml")
    assert Rig.load(tmp_path / "copy.yaml") == Rig.load(path)


def test_a_shipped_rig_loads_by_name_unless_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "realbr").mkdir()
    (tmp_path / "sim").write_text(CLEAN)
    assert Rig.load("realbr") == Rig.load(config_path("rigs/realbr.yaml"))
    assert Rig.load("sim").rs.rows == 800
    with pytest.raises(InputError, match=r"realbt: no such file, nor a shipped rig: .*realbr"):
        Rig.load("realbt")


def test_an_imu_survives_saving(load, tmp_path):
    rig = load(CLEAN + "imu: {rotation: [[0,-1,0], [0,0,-1], [1,0,0]], time_offset: -0.004}")
    rig.save(tmp_path / "copy.yaml")
    imu = Rig.load(tmp_path / "copy.yaml").imu
    assert (list(imu.camera_from_imu @ [1, 0, 0]), imu.time_offset_ns) == ([0, 0, 1], -4_000_000)


def test_a_camera_module_survives_saving_and_changing(load, tmp_path):
    plain = load(CLEAN + "imu: {}")
    assert (plain.triggered, plain.gs.stamp, plain.rs.gamma) == (True, "start", 2)
    assert plain.imu.translation == (0, 0, 0)
    rig = load(CLEAN + "  stamp: end\ntriggered: false\nimu: {translation: [0.005, 0, -0.01]}")
    rig.changed(gs={"stamp": "middle", "gamma": 1}).save(tmp_path / "copy.yaml")
    copy = Rig.load(tmp_path / "copy.yaml")
    assert (copy.triggered, copy.gs.gamma, copy.imu.translation) == (False, 1, (0.005, 0, -0.01))
    assert (STAMP_SHARE[copy.gs.stamp], STAMP_SHARE[copy.rs.stamp]) == (0.5, 1)


def test_rows_are_timed_as_the_format_says(load):
    rig = load(CLEAN + "  start_delay: 0.0008\n")
    (gs, down), (_, up) = rig.shutters(100), rig.changed(rs={"scan": "bottom_up"}).shutters(100)
    assert (*gs.window, gs.sweep) == pytest.approx((0, 0.018, 0))
    assert (down.top, down.sweep, down.exposure) == pytest.approx((0.0018, 0.016, 0.002))
    assert (up.top, up.sweep) == pytest.approx((0.0178, -0.016))
    assert up.window == pytest.approx((0.0008, 0.0188)) == down.window
    assert rig.changed(rs={"rows": None}).shutters(100)[1].sweep == pytest.approx(0.002)
    assert rig.frame_times_ns(10**18, 3) == [10**18 + ms * 10**6 for ms in (3, 9, 15)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("0.00002", "2e-05"),
        CLEAN.replace("0.00002", "'2.0E-5'"),
        CLEAN.replace("version: 1", "version: '1'"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  # ein Maß\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "---\n" + CLEAN.rstrip(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, content):
    assert load(content) == load(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("line_delay", "linedelay", "rs.linedelay is not a known key: use line_delay"),
        ("0.018", "18", r"gs.exposure should be less .*\(seconds\)"),
        ("0.002", "0.5", "rs.exposure .* all times are in seconds"),
        ("0.00002", "0.002", "rs.line_delay .* all times are in seconds"),
        ("0.018", "0,018", "gs.exposure should be a valid number"),
        ("0.018", ".nan", "gs.exposure should be a finite number"),
        ("0.018", "1e-300", "gs.exposure should be greater than or equal to 0.000001"),
        ("  rows: 800", "  stamp_offset: 1e300", "rs.stamp_offset should be less"),
        ("  rows: 800", "imu: {time_offset: true}", "imu.time_offset should be a number"),
        ("  rows: 800", "imu: {offset: 1}", "imu.offset is not a known key: use time_offset"),
        ("  rows: 800", "imu: {rotation: [[0,1,0], [1,0,0], [0,0,1]]}", "imu.rotation should be"),
        ("  rows: 800", "  stamp: centre", "rs.stamp should be 'start', 'middle' or 'end'"),
        ("  rows: 800", "  gamma: 0.45", "rs.gamma should be greater .* 1/gamma"),
        ("  rows: 800", "  gamma: true", "rs.gamma should be a number"),
        ("  rows: 800", "triggered: maybe", "triggered should be a valid boolean"),
        ("  rows: 800", "imu: {translation: [15, 0, 0]}", "imu.translation .*metres"),
        ("0.018", "true", "gs.exposure should be a number"),
        ("version: 1", "version: 2", "version should be 1"),
        ("  rows", "\trows", "line 8"),
        ("version: ", "version:\xa0", "no-break space"),
        ("version: 1", "version: 1\nstereo:", "stereo.baseline is missing"),
        ("  rows: 800", "  rows: 800\n  rows: 600", "line 9.*duplicate"),
        ("  rows: 800", "  alignment: [[1, 0, 8], [0, 1, 0]]", "in image sizes, not pixels"),
        ("  rows: 800", "  1: 800", "rs"),
        ("800", "2026-13-45", "rig.yaml"),
        ("800", "[" * 2000, "rig.yaml"),
        ("0.05", "!!python/object/apply:os.getpid []", "line 2"),
        (CLEAN, "", "should hold lines of the form"),
        (CLEAN, "#" * 70_000, "limit of 64 KiB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_in_one_line(load, old, new, complaint):
    with pytest.raises(InputError, match=complaint) as error:
        load(CLEAN.replace(old, new))
    assert "\n" not in str(error.value)


def test_a_change_is_checked_like_a_file(load):
    with pytest.raises(InputError, match=r"rs\.lens needs gs\.lens"):
        load(CLEAN).changed(rs={"lens": LENS})
    assert load(CLEAN).changed(gs={"lens": LENS}).gs.lens.as_lens().focal_px == 500
    assert load(CLEAN).changed(stereo={"baseline": 0.1}).changed(stereo=None) == load(CLEAN)


SCRAPS = st.sampled_from([*":-[]{},&*!?|>'\"\n\t #", "lens: ", "tone: ", "!!int ", "<<: ", "1e999"])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(0, len(CLEAN)), st.integers(0, 20), st.lists(SCRAPS | st.text(), max_size=8))
def test_no_edit_raises_anything_but_an_input_error(load, start, length, scraps):
    with contextlib.suppress(InputError):
        assert load(CLEAN[:start] + "".join(scraps) + CLEAN[start + length :]).gs.exposure > 0


@settings(derandomize=True, deadline=None)
@given(st.binary(max_size=200))
def test_arbitrary_bytes_are_refused(load, content):
    with pytest.raises(InputError):
        load(content)
