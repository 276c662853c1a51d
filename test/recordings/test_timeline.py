import pytest

from dualbr_ros import InputError
from dualbr_ros.recordings.timeline import read_times

CLEAN = "file,stamp_ns\na.png,1700000000000000001\nb.png,1700000000000000002\n"


def read(tmp_path, content):
    (tmp_path / "times.csv").write_bytes(content)
    return read_times(tmp_path / "times.csv", ["a.png", "b.png"])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        b"sep=,\nRun 7\n\n" + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "; ").replace("file", "File").encode() + b";\n",
    ],
)
def test_a_spreadsheets_file_reads_as_a_clean_one(tmp_path, content):
    assert read(tmp_path, content) == [1700000000000000001, 1700000000000000002]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (CLEAN.replace("1700000000000000002", "1.7E+18").encode(), "line 3: stamp_ns should be"),
        (CLEAN.replace("2\n", "1\n").encode(), "was it rounded"),
        (CLEAN.replace("b.png", "c.png").encode(), "no stamp for b.png"),
    ],
)
def test_a_spoilt_file_is_named(tmp_path, content, complaint):
    with pytest.raises(InputError, match=complaint):
        read(tmp_path, content)
