import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
# Each needs a Debian package, and skips without it. CI checks that before it installs them.
SYSTEM_FIXTURES = {"browser", "cv_bridge", "gstreamer"}


def pytest_configure(config):
    config.addinivalue_line("markers", "system: needs a package that `make` does not install")


def pytest_itemcollected(item):
    if SYSTEM_FIXTURES & set(item.fixturenames):
        item.add_marker("system")


@pytest.fixture(scope="session")
def gstreamer():
    if not shutil.which("gst-launch-1.0"):
        pytest.skip("the system has no GStreamer: apt install gstreamer1.0-tools")


@pytest.fixture(scope="session")
def data():
    """The folder with the real clips, bags and reference checkpoint, which are not ours to ship."""
    folder = Path(os.environ.get("DUALBR_DATA", ROOT.parent / "shared"))
    if not (folder / "realbr").is_dir():
        pytest.skip(f"no real data in {folder}: set DUALBR_DATA")
    return folder
