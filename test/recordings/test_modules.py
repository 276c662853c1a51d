"""Bags as the drivers of camera modules write them."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from dualbr_ros import InputError, open_camera, open_recording
from dualbr_ros.imaging.pixels import image_fields

REALSENSE, FLIR = "realsense2_camera_msgs/Metadata", "flir_camera_msgs/ImageMetaData"
STORE = get_typestore(Stores.ROS2_JAZZY)
for kind, fields in {
    REALSENSE: "std_msgs/Header header\nstring json_data",
    FLIR: "std_msgs/Header header\nuint32 exposure_time\nfloat32 gain",  # not today's fields
}.items():
    STORE.register(get_types_from_msg(fields, kind.replace("/", "/msg/")))
GS, RS = "/cam/infra1/image_rect_raw", "/cam/color/image_raw"
PERIOD, START = 1 / 30, 100.0
K = np.array([[50, 0, 31.5], [0, 50, 23.5], [0, 0, 1.0]])
TURN = Rotation.from_rotvec([0.01, -0.02, 0.03])
OPTICAL = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def make(kind, *fields, **named):
    return STORE.types[kind.replace("/", "/msg/")](*fields, **named)


def vector(values):
    return make("geometry_msgs/Vector3", *map(float, values))


class Module:
    """Takes messages at times in seconds, and writes them in the order of their arrival."""

    def __init__(self, folder):
        self.path, self.messages = folder / "bag", []

    def add(self, topic, time, kind, *fields, frame="", late=0.0, **named):
        stamp = make("builtin_interfaces/Time", *divmod(round(time * 1e9), 10**9))
        message = make(kind, make("std_msgs/Header", stamp, frame), *fields, **named)
        self.messages.append((time + late, topic, message))

    def image(self, topic, time, pixels=None):
        pixels = np.zeros((48, 64), np.uint8) if pixels is None else pixels
        frame = topic.split("/")[2]
        self.add(topic, time, "sensor_msgs/Image", frame=frame, **image_fields(pixels))

    def info(self, topic, time, k=K, d=(0,) * 5, p=K, turn=None):
        r = np.eye(3) if turn is None else turn.as_matrix()
        matrices = np.array(d, float), k.ravel(), r.ravel(), np.c_[p, np.zeros(3)].ravel()
        whole = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        self.add(topic, time, "sensor_msgs/CameraInfo", 48, 64, "plumb_bob", *matrices, 0, 0, whole)

    def exposure(self, topic, time, value, late=0.001):
        self.add(topic, time, REALSENSE, json.dumps({"actual_exposure": value}), late=late)

    def imu(self, topic, time, rate, force):
        turn, zeros = make("geometry_msgs/Quaternion", 0, 0, 0, 1), np.zeros(9)
        fields = turn, zeros, vector(rate), zeros, vector(force), zeros
        self.add(topic, time, "sensor_msgs/Imu", *fields, frame="imu")

    def link(self, parent, child, turn, shift):
        turn = make("geometry_msgs/Quaternion", *turn.as_quat())
        pose = make("geometry_msgs/Transform", vector(shift), turn)
        self.add("", START, "geometry_msgs/TransformStamped", child, pose, frame=parent)
        link = self.messages.pop()[2]
        self.messages.append((START, "/tf_static", make("tf2_msgs/TFMessage", [link])))

    def cameras(self, count=12, rs_times=None):
        times = START + PERIOD * np.arange(count)
        for topic, own in ((GS, times), (RS, times if rs_times is None else rs_times(times))):
            self.info(topic.rpartition("/")[0] + "/camera_info", START)
            for time in own:
                self.image(topic, time)
        return times

    def write(self):
        with rosbag2.Writer(self.path, version=8) as bag:
            kinds = {topic: message.__msgtype__ for _, topic, message in self.messages}
            topics = {
                name: bag.add_connection(name, it, typestore=STORE) for name, it in kinds.items()
            }
            for time, topic, message in sorted(self.messages, key=lambda each: each[0]):
                bag.write(
                    topics[topic], round(time * 1e9), STORE.serialize_cdr(message, kinds[topic])
                )
        return self.path


@pytest.fixture
def module(tmp_path):
    return Module(tmp_path)


def test_a_bag_alone_gives_a_first_rig_and_each_pairs_timing(module):
    times = module.cameras()
    for index, time in enumerate(times):
        module.exposure("/cam/infra1/metadata", time, 2000 * (index + 1), late=0.2)
        module.exposure("/cam/color/metadata", time, 3000)
        module.imu("/cam/imu", time, (0, 0, 1), (0, 0, 9.8))
    module.link("base", "infra1", OPTICAL, (0, 0, 0))
    module.link("/base", "colour_link", Rotation.identity(), (0, 0.015, 0))
    module.link("colour_link", "color", OPTICAL * TURN, (0, 0, 0))
    module.link("base", "imu", Rotation.identity(), (-0.01, 0, 0))
    recording = open_recording(module.write(), stamp="end")
    rig, pairs = recording.rig, list(recording)

    assert (rig.frame_period, rig.triggered) == (pytest.approx(PERIOD, abs=1e-6), False)
    assert (rig.gs.exposure, rig.rs.exposure, rig.rs.stamp) == (0.013, 0.003, "end")
    assert rig.rs.lens.as_lens().matrix == pytest.approx(K)
    assert np.array(rig.rs.rotation) == pytest.approx(TURN.inv().as_matrix(), abs=1e-6)
    assert rig.stereo.baseline == -0.015
    assert rig.imu.camera_from_imu == pytest.approx(OPTICAL.inv().as_matrix(), abs=1e-6)
    assert rig.imu.translation == pytest.approx((0, 0, -0.01))
    assert recording.camera_from_imu[:3, 3] == pytest.approx((0, 0, -0.01))
    assert recording.origins["gs.exposure"] == "metadata, from 2 to 24 ms"
    assert (recording.origins["rs.line_delay"], recording.warnings) == ("assumed", [])

    exposures = 0.002 * np.arange(1, 13)
    assert [pair.gs_exposure for pair in pairs] == pytest.approx(exposures)
    assert [pair.stamp_ns / 1e9 for pair in pairs] == pytest.approx(times - exposures, abs=1e-8)
    assert (pairs[0].rs_exposure, pairs[0].rs_stamp_ns) == (0.003, round((START - 0.003) * 1e9))


@pytest.mark.parametrize(
    ("rs_times", "triggered"),
    [
        (lambda times: times, True),
        (lambda times: times + np.random.default_rng(0).normal(0.004, 0.001, len(times)), True),
        (lambda times: times + 0.004, False),
        (lambda times: START + (times - START) * 1.01, False),
        (lambda times: times[::2], False),
    ],
    ids=["the same", "jitter", "an offset", "drift", "half the rate"],
)
def test_the_stamps_say_whether_there_is_a_trigger(module, rs_times, triggered):
    module.cameras(40, rs_times)
    recording = open_recording(module.write())
    assert recording.rig.triggered == triggered
    assert len(list(recording)) == 40
    assert [warning[:39] for warning in recording.warnings] == [
        "the cameras are taken to be in one plac"
    ]


def test_an_exposure_that_is_missing_or_in_doubt_is_none_and_the_rigs_times_the_image(module, rig):
    times = module.cameras(4)
    for time in times[1::2]:
        module.add("/cam/infra1/meta", time, FLIR, 20_000, 1.0)
        module.exposure("/cam/color/metadata", time, 156)
    rig = rig.changed(gs={"stamp": "middle"})
    pairs = list(recording := open_recording(module.write(), rig=rig))
    assert [(pair.gs_exposure, pair.rs_exposure) for pair in pairs] == [
        (None, None),
        (0.02, None),
    ] * 2
    starts = times - [0.005, 0.01, 0.005, 0.01]
    assert [pair.stamp_ns / 1e9 for pair in pairs] == pytest.approx(starts, abs=1e-8)
    assert recording.warnings == [
        "/cam/color/metadata gives no image's exposure in a unit that is certain"
    ]


def test_a_skew_that_a_triggered_rig_ignores_is_named(module, rig):
    module.cameras(4, lambda times: times + 0.008)
    assert len(list(recording := open_recording(module.write(), rig=rig))) == 4
    assert "+8.0 ms from the GS stamps" in recording.warnings[0]


@pytest.mark.parametrize("named", [None, "/cam/gyro/sample"])
def test_the_gyro_and_the_accelerometer_may_each_have_a_topic(module, rig, named):
    for time in module.cameras(3):
        module.imu("/cam/accel/sample", time, (0, 0, 0), (0, 0, 9.8))
        module.imu("/cam/gyro/sample", time, (0.1, 0, 0), (0, 0, 0))
    path = module.write()
    pairs = open_recording(path, rig=rig, imu_topic=named)
    for source in (pairs, open_camera(path, topic=GS, imu_topic=named)):
        assert [sample.rate for each in source for sample in each.gyro] == [(0.1, 0, 0)] * 3
        assert [sample.force for each in source for sample in each.accel] == [(0, 0, 9.8)] * 3
        assert not source.warnings


def test_an_accelerometer_alone_is_no_gyro(module, rig):
    for time in module.cameras(3):
        module.imu("/imu", time, (0, 0, 0), (0, 0, 9.8))
    list(recording := open_recording(module.write(), rig=rig))
    assert recording.warnings == ["there is no gyro, as /imu holds no rates"]


@pytest.mark.parametrize(
    ("topic", "info_topic", "k", "focal", "k1"),
    [
        ("/a/b/image_raw", "/a/b/camera_info", K, 50, -0.3),
        ("/a/direct/unrectified", "/a/direct/camera_info", K, 50, -0.3),
        ("/a/b/image_rect_color", "/a/b/camera_info", K, 40, 0),
        ("/a/b/rect/image", "/a/b/rect/image/camera_info", K, 40, 0),
        ("/a/b/image", "/a/b/camera_info", 0 * K, 40, 0),
        ("/a/Infrared_1/image/data", "/a/Infrared_1/info/camera_info", K, 50, -0.3),
    ],
)
def test_a_topic_gets_the_calibration_of_its_own_images(module, topic, info_topic, k, focal, k1):
    for index, time in enumerate(START + PERIOD * np.arange(3)):
        module.image(topic, time)
        if index == 1:
            module.info(info_topic, time + 0.001, k, (-0.3, 0, 0, 0, 0), K * [[0.8], [0.8], [1]])
        else:
            module.info(info_topic, time, 0 * K, (), 0 * K)
    found = [
        (frame.camera_info.k[0], frame.camera_info.d[0]) for frame in open_camera(module.write())
    ]
    assert found == [(focal, k1)] * 3


def test_a_calibration_elsewhere_is_named_and_not_used(module):
    module.image("/a/left/image", START)
    module.info("/a/right/camera_info", START)
    (frame,) = camera = open_camera(module.write())
    assert frame.camera_info is None
    assert "/a/right/camera_info is not used" in camera.warnings[0]


def test_rectification_turns_the_mounting(module):
    module.cameras(3)
    module.info("/cam/infra1/camera_info", START - 1, turn=TURN)
    module.link("infra1", "color", Rotation.identity(), (0, 0, 0))
    rig = open_recording(module.write()).rig
    assert np.array(rig.rs.rotation) == pytest.approx(TURN.inv().as_matrix(), abs=1e-6)


def test_a_mosaic_that_is_labelled_grey_is_named(module, rig):
    scene = cv2.GaussianBlur(np.random.default_rng(0).uniform(0, 255, (48, 64)), (0, 0), 1)
    module.image(GS, START, np.uint8(scene))
    module.image(RS, START, np.uint8(scene * np.tile([[0.6, 1], [1, 0.7]], (24, 32))))
    list(recording := open_recording(module.write(), rig=rig))
    (warning,) = recording.warnings
    assert "the RS images look like a raw Bayer mosaic" in warning


def test_errors_name_the_keyword(module, rig, tmp_path):
    module.cameras(1)
    for arguments, options, cause in [
        ([module.write()], {}, "too few images .*: give rig="),
        ([module.path], {"rig": rig, "stamp": "end"}, "leave stamp= out: a rig file has"),
        ([module.path], {"stamp": "centre"}, "stamp= should be start, middle or end"),
        ([tmp_path, Path("rs")], {}, "is no bag.*give rig="),
    ]:
        with pytest.raises(InputError, match=cause):
            open_recording(*arguments, **options)
