import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from xml.etree import ElementTree

import pytest
from ruamel.yaml import YAML

import dualbr_ros
from dualbr_ros import Rig
from dualbr_ros.cli.main import main
from dualbr_ros.config import config_path
from dualbr_ros.graph.arguments import ARGUMENTS, near_misses
from dualbr_ros.graph.dds import loopback_environment
from dualbr_ros.graph.processes import Restarts, describe
from dualbr_ros.reconstruct.settings import ReconstructSettings

RIG = str(config_path("rigs/realbr.yaml"))
CAMERAS = "source:=cameras rig:=half.yaml"


def test_no_arguments_give_the_simulated_rig_on_loopback():
    reconstruct, player, *companions = describe({})
    assert [(each.name, each.essential) for each in companions] == [
        ("depth", False),
        ("segmentation", False),
        ("slam", False),
    ]
    assert player.parameters["source"] == "sim"
    assert player.parameters["loop"]
    assert reconstruct.parameters["played"]
    assert player.parameters["rig"] == reconstruct.parameters["rig"]
    assert {process.namespace for process in (reconstruct, player)} == {"dualbr"}
    assert loopback_environment().items() <= (
        reconstruct.environment.items() & player.environment.items()
    )
    assert "preset" not in reconstruct.parameters, "that is for params_file to say"
    assert "use_sim_time" not in reconstruct.parameters, "or for a parent launch file"


def test_topics_are_remapped_with_their_camera_info():
    given = {"source": "topics", "rig": RIG, "gs_topic": "/cam_sync/cam0/image_raw"}
    reconstruct = describe(given)[0]
    assert dict(reconstruct.remappings) == {
        "gs/image_raw": "/cam_sync/cam0/image_raw",
        "gs/camera_info": "/cam_sync/cam0/camera_info",
    }
    assert not reconstruct.environment.keys() & loopback_environment(), (
        "drivers may be on another machine"
    )


def test_replay_runs_on_the_bags_clock_and_reads_the_named_topic(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "run.mcap").touch()
    given = {"source": "replay", "rig": RIG, "bag": "~/run.mcap", "gs_topic": "/a", "rate": "2"}
    reconstruct, player, *_ = describe(given | {"use_respawn": "True"})
    assert reconstruct.parameters["use_sim_time"]
    assert player.parameters["bag"] == str(tmp_path / "run.mcap")
    assert (player.parameters["gs_topic"], player.parameters["rate"]) == ("/a", 2.0)
    assert not reconstruct.remappings
    assert (reconstruct.respawn, player.respawn) == (True, False)


def test_companions_are_chosen_or_turned_off():
    given = {"depth": "depth_anything", "segmentation": "OFF", "odom_topic": "/wheels/odom"}
    _, player, depth, slam = describe(given | {"base_frame": "base_link"})
    assert slam.parameters["base_frame"] == "base_link"
    assert depth.parameters["backend"] == "depth_anything"
    assert player.parameters["companions"] == "depth slam"
    assert ("odom", "/wheels/odom") in slam.remappings


def test_a_crash_is_followed_by_a_restart_unless_it_comes_at_every_start():
    depth = describe({})[2]
    again = [Restarts(depth).after(status, 1.0)[0] for status in (-9, 1, 2, 0)]
    assert again == [True, True, False, True]
    restarts = Restarts(depth)
    lives_s = (1, 1, 1, 3600, 1, 1, 1)
    assert all(restarts.after(1, lived_s)[0] for lived_s in lives_s)
    again, line = restarts.after(1, 1.0)
    assert not again
    assert "4 starts in a row, and is given up" in line


@pytest.mark.parametrize(
    ("index", "statuses", "failed"),
    [(0, [2], True), (0, [0] * 4, True), (1, [0], False), (1, [1], True), (2, [2], False)],
    ids=["bad input", "given up", "played to the end", "the player crashed", "only a companion"],
)
def test_which_ends_are_a_failure_of_the_graph(index, statuses, failed):
    restarts = Restarts(describe({})[index])
    assert not [restarts.after(status, 1.0)[0] for status in statuses][-1]
    assert restarts.failed == failed


def test_a_mistyped_argument_is_told_from_a_parents_own():
    mistyped = {"presset": "preset", "raet": "rate", "GS-Topic": "gs_topic", "frame": "frames"}
    parents = "use_rviz map robot_namespace use_namespace ros_namespace world use_composition"
    assert near_misses(dict.fromkeys([*mistyped, *parents.split()], "1")) == mistyped
    assert near_misses({"rig1": "a.yaml", "rig": "a.yaml"}) == {}, "the parent has passed it on"


def test_every_setting_is_a_launch_argument_of_its_own_type():
    given = {"output_rate": "500", "deconvolve": "true", "frames": "3", "rig": "realbr"}
    parameters = describe(given)[0].parameters
    assert {option.name for option in fields(ReconstructSettings)} <= ARGUMENTS.keys()
    assert [repr(parameters[name]) for name in given] == ["500.0", "True", "3", repr(RIG)]


@pytest.mark.parametrize("exported", ["", str(config_path("fastdds.xml"))])
def test_a_localhost_only_robot_gets_no_udp_transport_of_ours(exported, monkeypatch):
    def transports(**given):
        profile = describe(given)[0].environment["FASTRTPS_DEFAULT_PROFILES_FILE"]
        return {each.text for each in ElementTree.parse(profile).findall(".//{*}type")}

    monkeypatch.setenv("ROS_DISTRO", "humble")
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", exported)
    monkeypatch.setenv("ROS_LOCALHOST_ONLY", "0")
    assert transports(source="topics", rig=RIG) == {"SHM", "UDPv4"}
    assert transports(source="sim") == {"SHM"}
    monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")
    assert transports(source="topics", rig=RIG) == {"SHM"}


def test_flir_cameras_and_rviz_come_from_their_own_packages(tmp_path, monkeypatch):
    index = tmp_path / "share/ament_index/resource_index/packages"
    index.mkdir(parents=True)
    for package in ("spinnaker_synchronized_camera_driver", "spinnaker_camera_driver", "rviz2"):
        (index / package).touch()
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"/absent:{tmp_path}")
    given = {"source": "cameras", "rig": RIG, "gs_device": "flir:0123", "rs_device": "FLIR:456"}
    reconstruct, driver, *_, rviz = describe(given | {"rs_calibration": RIG, "rviz": "true"})
    assert (driver.name, driver.executable) == ("cam_sync", "synchronized_camera_driver_node")
    assert driver.parameters["gs.serial_number"] == "0123"
    assert driver.parameters["rs.camerainfo_url"] == f"file://{RIG}"
    definitions = tmp_path / "share/spinnaker_camera_driver/config"
    assert driver.parameters["rs.parameter_file"] == str(definitions / "blackfly_s.yaml")
    assert Path(driver.parameters["gs.parameter_file"]).is_file()
    assert dict(reconstruct.remappings)["rs/image_raw"] == "cam_sync/rs/image_raw"
    assert Path(rviz.arguments[1]).is_file()
    assert not rviz.essential

    shipped = YAML(typ="safe").load(Path(driver.default_files[0]))["/**/cam_sync"][
        "ros__parameters"
    ]
    for view in shipped["cameras"]:
        assert shipped[view]["exposure_time"] == getattr(Rig.load(RIG), view).exposure * 1e6
        assert (shipped[view]["exposure_auto"], shipped[view]["trigger_mode"]) == ("Off", "On")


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
        ("depth:=sam", "depth:=sam should be one of geometric, depth_anything, off"),
        ("rviz:=true", "no sourced ROS has the package rviz2: install ros-"),
        (f"{CAMERAS} gs_device:=flir:1 rs_device:=0", "rs_device should be flir:SERIAL"),
        (f"{CAMERAS} gs_device:=flir:1 rs_device:=flir:2", "spinnaker-synchronized-camera-driver"),
        ("rig:=half.yaml", "half.yaml: frame_period is missing"),
    ],
)
def test_a_bad_argument_gives_one_line(arguments, complaint, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AMENT_PREFIX_PATH", raising=False)
    Path("half.yaml").write_text("version: 1")
    assert main(["run", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line


def test_the_description_needs_no_library():
    """`ros2 launch` runs under the system's Python, which does not see our environment."""
    program = "from dualbr_ros.graph.processes import describe; describe({})"
    folder = Path(dualbr_ros.__file__).parents[1]
    subprocess.run([sys.executable, "-S", "-c", program], cwd=folder, check=True)
