"""Finding the shipped configuration in a checkout, a pip installation or a colcon workspace."""

from pathlib import Path

from dualbr_ros.errors import InputError


def config_path(name: str) -> Path:
    """The shipped file `config/<name>`, such as `rigs/realbr.yaml`.

    pip and colcon both put it in a `share/` above the package. The ament index would know only of
    colcon's, and only while the workspace is sourced.
    """
    above = Path(__file__).resolve().parents[1:]
    if (above[0] / "package.xml").is_file():
        return above[0] / "config" / name
    for prefix in above:
        if (folder := prefix / "share" / "dualbr_ros" / "config").is_dir():
            return folder / name
    raise FileNotFoundError(f"no share/dualbr_ros/config above {above[0]}: reinstall dualbr_ros")


def shipped(kind: str) -> dict[str, Path]:
    """Return the shipped files of a kind, `rig` or `recipe`, by their names."""
    return {file.stem: file for file in sorted(config_path(f"{kind}s").glob("*.yaml"))}


def named_file(kind: str, name: str | Path) -> Path:
    """Return the file of this name, or else the shipped one of this kind."""
    if Path(name).is_file() or Path(name).stem != str(name):
        return Path(name)
    if str(name) not in (files := shipped(kind)):
        raise InputError(f"{name}: no such file, nor a shipped {kind}: {', '.join(files)}")
    return files[str(name)]
