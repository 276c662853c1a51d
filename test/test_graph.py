import subprocess
import sys
from pathlib import Path

import pytest

import dualbr_ros
from dualbr_ros.cli.main import main
from dualbr_ros.config import config_path
from dualbr_ros.graph import describe, loopback_environment

RIG = str(config_path("rigs/realbr.yaml"))


def test_no_arguments_give_the_simulated_rig_on_loopback():
    reconstruct, player = describe({})
    assert player.parameters["source"] == "sim"
    assert player.parameters["loop"]
    assert player.parameters["rig"] == reconstruct.parameters["rig"]
    assert {process.namespace for process in (reconstruct, player)} == {"/dualbr"}
    assert reconstruct.environment == player.environment == loopback_environment()
    assert "preset" not in reconstruct.parameters, "that is for params_file to say"


def test_topics_are_remapped_with_their_camera_info():
    given = {"source": "topics", "rig": RIG, "gs_topic": "/cam_sync/cam0/image_raw"}
    (reconstruct,) = describe(given)
    assert dict(reconstruct.remappings) == {
        "gs/image_raw": "/cam_sync/cam0/image_raw",
        "gs/camera_info": "/cam_sync/cam0/camera_info",
    }
    assert not reconstruct.environment, "drivers may be on another machine"


def test_replay_runs_on_the_bags_clock_and_reads_the_named_topic(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "run.mcap").touch()
    given = {"source": "replay", "rig": RIG, "bag": "~/run.mcap", "gs_topic": "/a", "rate": "2"}
    reconstruct, player = describe(given | {"use_respawn": "True"})
    assert reconstruct.parameters["use_sim_time"]
    assert player.parameters["bag"] == str(tmp_path / "run.mcap")
    assert (player.parameters["gs_topic"], player.parameters["rate"]) == ("/a", 2.0)
    assert not reconstruct.remappings
    assert (reconstruct.respawn, player.respawn) == (True, False)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("frames=9", "frames=9 should have the form name:=value"),
        ("presset:=quality", "presset is not a launch argument: use preset"),
        ("source:=bag", "source:=bag should be one of sim, files, replay, cameras, topics"),
        ("frames:=nine", "frames:=nine should be a whole number"),
        ("rate:=0,5", "rate:=0,5 should be a positive number"),
        ("rate:=1e999", "rate:=1e999 should be a positive number"),
        ("loop:=yes", "loop:=yes should be one of true, false"),
        ("namespace:=my-robot", "namespace:=my-robot should be a ROS name"),
        ("rig:=absent.yaml", "rig:=absent.yaml is not a file"),
        ("source:=files gs_path:=.", "source:=files needs rig:=… and rs_path:=…"),
        ("bag:=.", "bag is for source:=replay, not sim"),
        ("source:=topics lockstep:=true", "lockstep is for source:=sim or files or replay"),
        ("rig:=half.yaml", "half.yaml: frame_period is missing"),
    ],
)
def test_a_bad_argument_gives_one_line(arguments, complaint, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("half.yaml").write_text("version: 1")
    assert main(["run", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line


def test_the_description_needs_no_library():
    """`ros2 launch` runs under the system's Python, which does not see our environment."""
    program = "from dualbr_ros.graph import describe; describe({})"
    folder = Path(dualbr_ros.__file__).parents[1]
    subprocess.run([sys.executable, "-S", "-c", program], cwd=folder, check=True)
