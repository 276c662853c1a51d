import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def data():
    """The folder with the real clips, bags and reference checkpoint, which are not ours to ship."""
    folder = Path(os.environ.get("DUALBR_DATA", ROOT.parent / "shared"))
    if not (folder / "realbr").is_dir():
        pytest.skip(f"no real data in {folder}: set DUALBR_DATA")
    return folder
