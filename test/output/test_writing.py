import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest

from dualbr_ros.errors import InputError
from dualbr_ros.output import check_writable, written_folder, written_whole


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def content(folder):
    files = (file for file in Path(folder).rglob("[!.]*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_text() for file in files}


def write(files, meanwhile=lambda: None, out="out", command="perceive", **options):
    with written_folder(Path(out), command, **options) as draft:
        put(draft, files)
        meanwhile()


def kept(error):
    return Path(str(error.value).partition("The result is kept in ")[2])


def test_a_rerun_replaces_all_of_the_earlier_one_but_only_on_request():
    write({"a": "1", "old/deep/b": "1"})
    with pytest.raises(InputError, match="pass overwrite=True"):
        write({"a": "2"}, pytest.fail)
    write({"a": "2", "new/c": "2"}, overwrite=True)
    assert content("out") == {"a": "2", "new/c": "2"}
    assert sorted(os.listdir("out")) == [".dualbr-perceive.sha256", "a", "new"]


@pytest.mark.parametrize("theirs", ["notes.txt", "labels/mine.png", "labels/0.png"])
def test_a_file_that_was_added_or_edited_stops_a_rerun_before_its_work(theirs):
    write({"labels/0.png": "ours"})
    put("out", {theirs: "mine"})
    with pytest.raises(InputError, match=f"did not write.*such as {theirs}"):
        write({}, pytest.fail, overwrite=True)
    assert content("out")[theirs] == "mine"


def test_another_commands_output_is_not_replaced():
    write({"metrics.json": "1"}, command="evaluate")
    with pytest.raises(InputError, match="did not write"):
        write({}, pytest.fail, command="demo", overwrite=True)


@pytest.mark.parametrize("before", [None, {}, {"labels/0.png": "old"}])
def test_files_that_appear_during_the_run_stay(before):
    if before is not None:
        write(before)
    mine = {"notes.txt": "mine", "labels/mine.png": "mine"}
    write({"labels/0.png": "new"}, lambda: put("out", mine), overwrite=True)
    assert content("out") == mine | {"labels/0.png": "new"}


def test_a_file_that_changes_during_the_run_stays_and_so_do_both_results():
    write({"a": "old", "b": "old"})
    with pytest.raises(InputError, match="b has appeared or changed") as error:
        write({"a": "new", "b": "new"}, lambda: put("out", {"b": "mine"}), overwrite=True)
    assert content(kept(error)) == {"a": "new", "b": "new"}
    assert [Path("out", name).read_text() for name in "ab"] == ["old", "mine"]


def test_a_run_that_ends_first_in_the_same_folder_is_not_replaced():
    with pytest.raises(InputError, match="exists") as error:
        write({"a": "slow"}, lambda: write({"a": "quick"}))
    assert (content("out"), content(kept(error))) == ({"a": "quick"}, {"a": "slow"})


def test_a_file_that_appears_during_the_run_stays_and_so_does_the_result():
    def run():
        with written_whole("a.mp4") as draft:
            draft.write_text("ours")
            put(".", {"a.mp4": "mine"})

    with pytest.raises(InputError, match=r"a\.mp4 exists") as error:
        run()
    assert (Path("a.mp4").read_text(), kept(error).read_text()) == ("mine", "ours")


@pytest.mark.parametrize("out", [".", "../empty", "../link"])
def test_a_folder_that_exists_is_filled_from_within(out, monkeypatch):
    """That is what a mount point needs, as nothing can be renamed onto it or into it."""
    Path("empty/lost+found").mkdir(parents=True)
    Path("empty").chmod(0o2750)
    Path("link").symlink_to("empty")
    monkeypatch.chdir("empty")
    before = Path().stat()
    with written_folder(Path(out), "perceive") as draft:
        assert draft.is_relative_to(Path.cwd())
        put(draft, {"a": "1"})
    assert content(".") == {"a": "1"}
    assert (Path(out).stat().st_ino, Path(out).stat().st_mode) == (before.st_ino, before.st_mode)
    assert Path("../link").is_symlink()
    assert Path("lost+found").is_dir()


def test_a_file_is_written_through_a_link_and_keeps_its_mode_and_owner():
    put(".", {"real": "old"})
    Path("real").chmod(0o640)
    if os.geteuid() == 0:
        os.chown("real", 1234, 1234)
    Path("link").symlink_to("real")
    before = Path("real").stat()
    with written_whole("link", overwrite=True) as draft:
        draft.write_text("new")
    assert (Path("link").is_symlink(), Path("real").read_text()) == (True, "new")
    assert (Path("real").stat().st_mode, Path("real").stat().st_uid) == (0o100640, before.st_uid)


def test_a_pipe_is_refused_and_stays():
    os.mkfifo("pipe")
    with pytest.raises(InputError, match="is a pipe"):
        check_writable(Path("pipe"), overwrite=True)
    with pytest.raises(InputError, match="the output is a folder"):
        write({}, pytest.fail, out="pipe", overwrite=True)
    assert stat.S_ISFIFO(Path("pipe").stat().st_mode)


def test_an_input_is_known_under_any_name():
    put(".", {"data/in": "mine"})
    Path("link").symlink_to("data/in")
    for name in ("data/in", "link", "data/../data/in"):
        with pytest.raises(InputError, match="is an input"):
            check_writable(Path(name), overwrite=True, inputs=[Path("link")])
    with pytest.raises(InputError, match="holds an input"):
        write({}, pytest.fail, out="data", overwrite=True, inputs=[Path("link")])


@pytest.fixture
def read_only():
    """A folder that this process may read but not write, even if it is root's."""
    folder, user = Path(tempfile.mkdtemp()), os.geteuid()
    folder.chmod(0o555)
    os.seteuid(user or 65534)
    yield folder
    os.seteuid(user)
    shutil.rmtree(folder)


def test_a_read_only_place_is_refused_before_the_work(read_only):
    for out in (read_only, read_only / "new/out"):
        with pytest.raises(InputError, match=r"cannot be written.*Permission denied"):
            write({}, pytest.fail, out=out)
    with pytest.raises(InputError, match="cannot be written"):
        check_writable(read_only / "a.mp4")


def test_a_failed_run_leaves_nothing():
    with pytest.raises(ZeroDivisionError):
        write({"a": "1"}, lambda: 1 / 0, out="new/out")
    assert not os.listdir()
