"""What colcon asks of an `ament_python` package."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_manifest_is_installed_by_name_and_pytest_is_asked_for(monkeypatch):
    metadata = {}
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr("setuptools.setup", metadata.update)
    runpy.run_path("setup.py")
    assert ("share/dualbr_ros", ["package.xml"]) in metadata["data_files"]
    assert "pytest" in metadata["extras_require"]["test"]


def test_pytest_starts_beside_the_plugins_of_a_sourced_ros():
    pytest.importorskip("launch_testing_ros")
    environment = {k: v for k, v in os.environ.items() if k != "PYTEST_DISABLE_PLUGIN_AUTOLOAD"}
    command = sys.executable, "-m", "pytest", "--collect-only", __file__
    subprocess.run(command, cwd=ROOT, env=environment, check=True)
