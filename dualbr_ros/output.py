"""The one place that writes output: whole or not at all, and never over a user's files.

Output is drafted in a hidden folder on its own file system, and then moved into place. The place
is checked before the work, so that none is wasted, and again at the commit. A hidden manifest in
the format of `sha256sum` says which of a folder's files are ours.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path

from dualbr_ros.errors import InputError, argument

MANIFEST = ".dualbr-{}.sha256"  # by command


@contextmanager
def written_whole(
    path: str | Path, *, overwrite: bool = False, inputs: Collection[Path] = ()
) -> Iterator[Path]:
    """Yield a place to write a file, which becomes `path` only if the block succeeds.

    With `overwrite` it replaces a file that is none of the `inputs`, and keeps its mode and owner.
    """
    path = Path(path)

    def commit(draft: Path) -> None:
        _check_file(path, overwrite, inputs)
        target = _resolved(path)
        if target.exists():
            shutil.copymode(target, draft)
            with suppress(PermissionError):
                os.chown(draft, target.stat().st_uid, target.stat().st_gid)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(target)

    _check_file(path, overwrite, inputs)
    with _drafted(path, commit) as draft:
        yield draft


def check_writable(path: Path, *, overwrite: bool = False, inputs: Collection[Path] = ()) -> None:
    """Raise what `written_whole` would raise at its start."""
    _check_file(path, overwrite, inputs)
    _staging_folder(path).rmdir()


@contextmanager
def written_folder(
    path: Path, command: str, *, overwrite: bool = False, inputs: Collection[Path] = ()
) -> Iterator[Path]:
    """Yield an empty folder, whose files move into `path` only if the block succeeds.

    With `overwrite` they replace those that `command` wrote there, and that nobody has changed.
    """
    folder = _resolved(path)

    def commit(draft: Path) -> None:
        _write_manifest(draft, command)
        if (earlier := _owned_files(folder, command)) and not overwrite:
            raise _exists(path)
        _exchange(folder, earlier, draft, MANIFEST.format(command))

    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{path} is a file, but the output is a folder: choose another name")
    if any(_resolved(each).is_relative_to(folder) for each in inputs):
        raise InputError(f"{path} holds an input of this command: choose another name")
    earlier = _owned_files(folder, command)
    if others := files_in(folder) - earlier:
        raise InputError(
            f"{path} holds files that this command did not write, or that have changed since, "
            f"such as {min(others)}: choose another name"
        )
    if earlier and not overwrite:
        raise _exists(path)
    with _drafted(path, commit) as draft:
        draft.mkdir()
        yield draft


def dated(folder: str, name: str) -> Path:
    """Return a new file's path in a folder, with the time in place of the name's `{}`."""
    now = datetime.now(timezone.utc).strftime("%Y%m%dT%H%M%S.%fZ")
    return Path(folder).expanduser().absolute() / name.format(now)


def files_in(folder: Path) -> set[str]:
    """The relative path of each file or link below a folder, but for what is hidden."""
    names = set()
    for root, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        links = [name for name in folders if Path(root, name).is_symlink()]
        below = Path(root).relative_to(folder)
        names |= {str(below / name) for name in files + links if not name.startswith(".")}
    return names


def _write_manifest(folder: Path, command: str) -> None:
    """Record all of a folder's files as this command's."""
    lines = (f"{_checksum(folder / name)}  {name}\n" for name in sorted(files_in(folder)))
    (folder / MANIFEST.format(command)).write_text("".join(lines))


def _owned_files(folder: Path, command: str) -> set[str]:
    """Those of `files_in` that the command wrote, and that are as it left them."""
    if not (manifest := folder / MANIFEST.format(command)).is_file():
        return set()
    paths = {name: folder / name for name in files_in(folder)}
    plain = {name: path for name, path in paths.items() if path.is_file() and not path.is_symlink()}
    listed = (line.partition("  ") for line in manifest.read_text(errors="replace").splitlines())
    return {name for sum_, _, name in listed if name in plain and _checksum(plain[name]) == sum_}


def sign(file: Path) -> None:
    """Put a comment with its checksum above a YAML file that has no folder of its own."""
    content = file.read_bytes()
    file.write_bytes(_signature(content) + b"\n" + content)


def is_signed(file: Path) -> bool:
    """Whether a file is as `sign` left it."""
    first_line, _, content = file.read_bytes().partition(b"\n")
    return first_line == _signature(content)


def _signature(content: bytes) -> bytes:
    return f"# Written by dualbr, sha256 {hashlib.sha256(content).hexdigest()}".encode()


def _checksum(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _check_file(path: Path, overwrite: bool, inputs: Collection[Path]) -> None:
    target = _resolved(path)
    if not os.path.lexists(target):
        return
    if not target.is_file() or os.path.ismount(target):
        kind = "a folder" if target.is_dir() else "a pipe, a device or a mount point"
        raise InputError(f"{path} is {kind}, but the output is a file: choose another name")
    if any(each.exists() and each.samefile(target) for each in inputs):
        raise InputError(f"{path} is an input of this command: choose another name")
    if not overwrite:
        raise _exists(path)
    if not os.access(target, os.W_OK):
        raise InputError(f"{path} is read-only: choose another name")


def _exists(path: Path) -> InputError:
    return InputError(f"{path} exists: choose another name, or pass {argument('overwrite', True)}")


def _resolved(path: Path) -> Path:
    """Where a path leads. Unlike `Path.resolve`, a loop of links raises nothing."""
    return Path(os.path.realpath(path))


def _staging_folder(path: Path) -> Path:
    """A new folder in the nearest one that exists, which may be `path` itself or a mount point."""
    target = _resolved(path)
    home = target if target.is_dir() else next(filter(os.path.lexists, target.parents))
    try:
        return Path(tempfile.mkdtemp(prefix=f".{target.name:.50}.partial-", dir=home))
    except OSError as error:
        raise InputError(f"{path} cannot be written: {home}: {error.strerror}") from None


@contextmanager
def _drafted(path: Path, commit: Callable[[Path], None]) -> Iterator[Path]:
    """Yield a draft's path. It is deleted if the block fails, and kept if the commit does."""
    staging = _staging_folder(path)
    draft = staging / f"result{path.suffix}"
    try:
        yield draft
    except BaseException:
        shutil.rmtree(staging, ignore_errors=True)
        raise
    try:
        commit(draft)
    except (InputError, OSError) as error:
        raise InputError(f"{error}. The result is kept in {draft}") from None
    shutil.rmtree(staging, ignore_errors=True)


def _exchange(folder: Path, earlier: set[str], draft: Path, manifest: str) -> None:
    """Move the `earlier` files out of a folder and the draft's into it, or else change nothing."""
    with ExitStack() as undo:

        def move(source: Path, target: Path) -> None:
            if os.path.lexists(target):
                raise InputError(f"{target} has appeared or changed since the command began")
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
            undo.callback(target.rename, source)

        if not os.path.lexists(folder):
            move(draft, folder)
        else:
            # In this order, the manifest lists our files even if the process is killed.
            for name in [*earlier, *[manifest] * (folder / manifest).exists()]:
                move(folder / name, draft.with_name("replaced") / name)
            for name in [manifest, *sorted(files_in(draft))]:
                move(draft / name, folder / name)
        undo.pop_all()
    for emptied in sorted({up for name in earlier for up in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):  # it still holds something
            (folder / emptied).rmdir()
