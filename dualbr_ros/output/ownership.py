"""Which files in a folder a command of ours has written.

A folder gets a hidden manifest in the format of `sha256sum`. Release 0.1.0 wrote none, so its files
are known by their own tables and titles.
"""

import hashlib
import os
import re
from pathlib import Path

CHUNK_BYTES = 1 << 20
HEAD_BYTES = 1 << 10


def files_in(folder: Path) -> set[str]:
    """The relative path of each file or link below a folder, but for what is hidden."""
    names = set()
    for root, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        links = [name for name in folders if Path(root, name).is_symlink()]
        below = Path(root).relative_to(folder)
        names |= {str(below / name) for name in files + links if not name.startswith(".")}
    return names


def manifest_name(command: str) -> str:
    return f".dualbr-{command}.sha256"


def write_manifest(folder: Path, command: str) -> None:
    """Record all of a folder's files as this command's."""
    lines = (f"{_checksum(folder / name)}  {name}\n" for name in sorted(files_in(folder)))
    (folder / manifest_name(command)).write_text("".join(lines))


def owned_files(folder: Path, command: str) -> set[str]:
    """Those of `files_in` that the command wrote, and that are as it left them."""
    present = {name for name in files_in(folder) if _is_plain(folder / name)}
    if not (manifest := folder / manifest_name(command)).is_file():
        return present & _WITHOUT_MANIFEST[command](folder)
    listed = (line.partition("  ") for line in _lines(manifest))
    return {
        name for sum_, _, name in listed if name in present and _checksum(folder / name) == sum_
    }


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


def _is_plain(file: Path) -> bool:
    return file.is_file() and not file.is_symlink()


def _checksum(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as content:
        while chunk := content.read(CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def _lines(file: Path) -> list[str]:
    return file.read_text(errors="replace").splitlines() if file.is_file() else []


def _begins(file: Path, pattern: str) -> bool:
    """Whether the start of a file matches a regular expression."""
    if not file.is_file():
        return False
    with file.open("rb") as content:
        return bool(re.match(pattern.encode(), content.read(HEAD_BYTES), re.DOTALL))


def _numbered_rows(table: Path, header: str) -> list[str]:
    """The first column of a table with this header, if it counts from 000000000."""
    names = [line.partition(",")[0] for line in _lines(table)[1:]] * _begins(table, header)
    counts = all(name.removesuffix(".png") == f"{row:09d}" for row, name in enumerate(names))
    return names * counts


def _frames(folder: Path) -> set[str]:
    names = _numbered_rows(folder / "times.csv", r"file,stamp_ns(,origin)?\n")
    return {"times.csv", *names} if names else set()


def _percepts(folder: Path) -> set[str]:
    names = _numbered_rows(folder / "frames.csv", r"name,stamp_ns,depth_unit\n")
    maps = {file for name in names for file in (f"labels/{name}.png", f"depth/{name}.tiff")}
    heads = {"trajectory.txt": "# timestamp tx .*; lengths are", "cloud.ply": "ply.*lengths are in"}
    return {"frames.csv", *maps, *_headed(folder, heads)} if names else set()


def _report(folder: Path, page: str) -> set[str]:
    heads = {
        page: r"\s*<!doctype html>.*<title>.* · dualbr</title>",
        "metrics.json": r'\{\n  "version": 1,\n  "methods": \[',
        "pairs.csv": "recording,pair,stamp_ns,source,psnr,",
    }
    return _headed(folder, heads)


def _headed(folder: Path, heads: dict[str, str]) -> set[str]:
    return {name for name, head in heads.items() if _begins(folder / name, head)}


def _data_set(folder: Path) -> set[str]:
    names = set()
    for file in folder.glob("*/*/scene.yaml"):
        if _begins(file, r"version: 1\ntrue_frames: [1-9][0-9]?\n\Z"):
            scene, true_frames = file.parent.relative_to(folder), int(_lines(file)[1].split()[1])
            pairs = min(
                _count(file.parent / "GS/RGB"), _count(file.parent / "HS/RGB") // true_frames
            )
            counts = dict.fromkeys(
                [f"{scene}/GS/RGB", f"{scene}/RS/RGB", f"stereoRS/{scene}"], pairs
            )
            counts[f"{scene}/HS/RGB"] = pairs * true_frames
            names |= {f"{view}/{i:08d}.png" for view, count in counts.items() for i in range(count)}
            names |= {"rig.yaml", f"{scene}/scene.yaml"}
    return names


def _count(folder: Path) -> int:
    return len(list(folder.glob("*.png")))


_WITHOUT_MANIFEST = {
    "reconstruct": _frames,
    "perceive": _percepts,
    "evaluate": lambda folder: _report(folder, "report.html"),
    "demo": lambda folder: _report(folder, "index.html") - {"pairs.csv"},
    "simulate": _data_set,
}
