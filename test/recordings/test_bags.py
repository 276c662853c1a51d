"""The bags that we read here are written by `rosbags`, and those that we write are read by it."""

import shutil
import sqlite3
import tracemalloc
from contextlib import closing
from itertools import chain
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from dualbr_ros import InputError, open_camera, open_recording
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.imu import GyroSample
from dualbr_ros.imaging.pixels import image_array, image_fields
from dualbr_ros.pipeline.frame_files import write_bag
from dualbr_ros.pipeline.troubles import WARN, Status
from dualbr_ros.recordings.bags.reader import is_bag
from dualbr_ros.recordings.bags.source import BagRecording
from dualbr_ros.recordings.bags.writer import write_pairs
from dualbr_ros.recordings.recording import Pair

MS = 1_000_000
START_NS = 1_700_000_000 * 10**9
RECORDER_NS = START_NS + 5 * 10**9  # the recorder's clock is not that of the stamps
ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_JAZZY)
PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
PACKET_FIELDS = """std_msgs/Header header
int32 width
int32 height
string encoding
uint64 pts
uint8 flags
bool is_bigendian
uint8[] data"""
ROS2.register(get_types_from_msg(PACKET_FIELDS, PACKET))
INFO = CameraInfo.pinhole(32, 32, np.array([[40, 0, 15.5], [0, 41, 15.5], [0, 0, 1]]))
KINDS = [
    *("mcap", "mcap/file", "mcap/message", "mcap/storage"),
    *("sqlite3", "sqlite3/file", "sqlite3/message"),
    *("ros1", "ros1/bz2", "ros1/lz4"),
]


def build(store, stamp_ns, content):
    """A message for an array, the bytes of a PNG file, a calibration, a string, a gyro's
    rate about x, or the name of a codec with a packet."""
    types = store.types
    stamp = types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
    header = types["std_msgs/msg/Header"](*[7] * (store is ROS1), stamp, "eye")
    if isinstance(content, str):
        return types["std_msgs/msg/String"](content)
    if isinstance(content, float):
        vector, zeros = types["geometry_msgs/msg/Vector3"](content, 0, 0), np.zeros(9)
        turn = types["geometry_msgs/msg/Quaternion"](0, 0, 0, 1)
        return types["sensor_msgs/msg/Imu"](header, turn, zeros, vector, zeros, vector, zeros)
    if isinstance(content, tuple):
        codec, packet = content
        data = np.frombuffer(bytes(packet), "u1")
        if codec == "h264":
            return types["sensor_msgs/msg/CompressedImage"](header, codec, data)
        return types[PACKET](header, 64, 48, codec, packet.pts, packet.is_keyframe, False, data)
    if isinstance(content, bytes):
        return types["sensor_msgs/msg/CompressedImage"](header, "png", np.frombuffer(content, "u1"))
    if isinstance(content, CameraInfo):
        matrices = map(np.array, (content.d, content.k, content.r, content.p))
        roi = types["sensor_msgs/msg/RegionOfInterest"](*content.roi)
        return types["sensor_msgs/msg/CameraInfo"](
            header, 32, 32, "plumb_bob", *matrices, 0, 0, roi
        )
    return types["sensor_msgs/msg/Image"](header, **image_fields(content))


def record(path, events, kind="mcap"):
    """Write (topic, stamp in ms, content) in this order, and return the bag's path."""
    storage, _, compression = kind.upper().partition("/")
    if storage == "ROS1":
        path = path.with_suffix(".bag")
        store, serialize, writer = ROS1, ROS1.serialize_ros1, rosbag1.Writer(path)
        writer.chunk_threshold = 10_000
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        store, serialize = ROS2, ROS2.serialize_cdr
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        if compression:
            mode = rosbag2.CompressionMode[compression]
            writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for order, (topic, stamp_ms, content) in enumerate(events):
            message = build(store, START_NS + round(stamp_ms * MS), content)
            name = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=store)
            writer.write(connections[topic], RECORDER_NS + order * MS, serialize(message, name))
    return path


@pytest.fixture
def drive(picture):
    """Makes the events of these pairs. The RS image of pair n has the number 100 + n."""

    def drive(pairs, size=(32, 32)):
        for n in pairs:
            yield "/gs/image_raw", 40 * n, picture(n % 100, size)
            yield "/rs/image_raw", 40 * n + 1, picture(100 + n % 100, size)

    return drive


def numbers(recording):
    found = [(int(pair.gs[0, 0, 0]), int(pair.rs[0, 0, 0])) for pair in recording]
    assert all(rs == 100 + gs for gs, rs in found)
    return [gs for gs, _ in found]


def storage_file(bag):
    return bag if bag.is_file() else next(f for f in bag.iterdir() if f.suffix != ".yaml")


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_bag_gives_its_pairs(tmp_path, rig, drive, picture, kind):
    events = [*drive(range(3)), ("/gs/camera_info", 0, INFO)]
    bag = record(tmp_path / "run", events, kind)
    for path in (bag, storage_file(bag)):
        recording = BagRecording(path, rig)
        first, _, last = recording
        assert np.array_equal(last.gs, picture(2))
        assert np.array_equal(last.rs, picture(102))
        assert last.stamp_ns == START_NS + 80 * MS
        assert (first.frame_id, first.camera_info) == ("eye", INFO)
        assert (recording.expected_count, recording.warnings) == (3, [])


@pytest.mark.parametrize("kind", ["mcap", "sqlite3/file", "ros1"])
def test_a_split_bag_is_read_in_order_and_pairs_across_its_files(tmp_path, rig, drive, kind):
    events, folder = list(drive(range(6))), tmp_path / "run"
    folder.mkdir()
    for number, part in {1: events[:3], 2: events[3:7], 10: events[7:]}.items():
        shutil.move(storage_file(record(tmp_path / f"run_{number}", part, kind)), folder)
    recording = BagRecording(folder, rig)
    assert numbers(recording) == list(range(6))
    assert ("metadata.yaml is missing" in "".join(recording.warnings)) == (kind != "ros1")


@pytest.mark.parametrize("kind", KINDS)
def test_a_bag_that_was_cut_off_gives_what_is_left_and_a_warning(tmp_path, rig, drive, kind):
    bag = record(tmp_path / "run", drive(range(20), (96, 96)), kind)
    file = storage_file(bag)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    recording = BagRecording(bag, rig)
    found = numbers(recording)
    assert found == list(range(len(found)))
    assert 11 <= len(found) <= 15  # a compressed block is lost whole
    assert "is cut off or damaged" in recording.warnings[0]


def test_messages_in_the_write_ahead_log_are_read_and_the_bag_is_left_alone(tmp_path, rig, drive):
    live, crashed = storage_file(record(tmp_path / "a", drive([0]), "sqlite3")), tmp_path / "c"
    later = storage_file(record(tmp_path / "b", drive([1]), "sqlite3"))
    with closing(sqlite3.connect(live, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("ATTACH ? AS later", (str(later),))
        columns = "topic_id, timestamp, data"
        database.execute(f"INSERT INTO messages ({columns}) SELECT {columns} FROM later.messages")
        shutil.copytree(live.parent, crashed)
    before = {file: file.read_bytes() for file in crashed.iterdir()}
    assert numbers(BagRecording(crashed, rig)) == [0, 1]
    assert {file: file.read_bytes() for file in crashed.iterdir()} == before


def test_a_missing_or_ruined_file_does_not_cost_the_others(tmp_path, rig, drive):
    bag = record(tmp_path / "run", drive(range(2)))
    (bag / "run_1.mcap").write_bytes(bytes(100))
    with (bag / "metadata.yaml").open("a") as metadata:
        metadata.write("  - run_2.mcap\n")
    recording = BagRecording(bag, rig)
    assert numbers(recording) == [0, 1]
    assert recording.warnings == [
        "run_2.mcap is listed in metadata.yaml, but missing",
        "run_1.mcap is cut off or damaged: 0 messages are left",
    ]


@pytest.mark.parametrize("name", ["empty.mcap", "text.db3", "text.bag", "text.mcap.zstd"])
def test_a_file_that_is_no_bag_is_refused(tmp_path, rig, name):
    (tmp_path / name).write_text("" if "empty" in name else "not a bag\n" * 200)
    with pytest.raises(InputError, match="no message in it can be read"):
        BagRecording(tmp_path / name, rig)


@pytest.mark.parametrize("name", ["mcap_talker", "mcap_wbag", "sqlite3_talker", "sqlite3_wbag"])
def test_rosbag2s_own_bags_open_and_are_refused_with_their_topics(data, rig, name):
    topic = "/rosout" if "talker" in name else "AAA"
    assert is_bag(data / "bags" / name)
    with pytest.raises(InputError, match=f"has no image topics, only .*{topic} "):
        BagRecording(data / "bags" / name, rig)


def test_a_bad_image_costs_only_its_pair(tmp_path, rig, picture):
    def png(number):
        return cv2.imencode(".png", picture(number))[1].tobytes()

    gs = [("/gs/image_raw/compressed", 40 * n, png(n)[: 99 if n == 1 else None]) for n in range(3)]
    rs = [("/rs/image_raw/compressed", 40 * n, png(100 + n)) for n in range(3)]
    recording = BagRecording(record(tmp_path / "run", gs + rs), rig)
    assert numbers(recording) == [0, 2]
    assert recording.warnings == [
        "1 of the pairs could not be read: 99 bytes are not a whole 'png' image"
    ]


def flip_a_bit(file, where):
    content = bytearray(file.read_bytes())
    content[where] ^= 0x40
    file.write_bytes(content)


@pytest.mark.parametrize("compression", CompressionType)
@pytest.mark.parametrize(("chunk", "byte"), [(0, 300), (2, 8), (2, 2000)])
def test_a_damaged_chunk_costs_only_itself(tmp_path, rig, drive, compression, chunk, byte):
    plain, path = storage_file(record(tmp_path / "run", drive(range(8)))), tmp_path / "run.mcap"
    with plain.open("rb") as source, path.open("wb") as target:
        writer, channels = Writer(target, chunk_size=6000, compression=compression), {}
        writer.start("ros2")
        for schema, channel, message in make_reader(source).iter_messages():
            if channel.id not in channels:
                kind = writer.register_schema(schema.name, schema.encoding, schema.data)
                channels[channel.id] = writer.register_channel(channel.topic, "cdr", kind)
            writer.add_message(channels[channel.id], message.log_time, message.data, 0)
        writer.finish()
    with path.open("rb") as file:
        chunks = make_reader(file).get_summary().chunk_indexes
    flip_a_bit(path, chunks[chunk].chunk_start_offset + byte)
    recording = BagRecording(path, rig)
    lost = set(range(8)) - set(numbers(recording))
    assert (len(chunks), lost) == (8, {chunk} if byte > 8 else set())  # the index has the length
    assert ("has damaged chunks" in "".join(recording.warnings)) == bool(lost)


def test_so_does_one_of_a_ros1_bag(tmp_path, rig, drive):
    bag = record(tmp_path / "run", drive(range(20)), "ros1/bz2")
    flip_a_bit(bag, bag.stat().st_size // 4)
    recording = BagRecording(bag, rig)
    found = numbers(recording)
    assert found == sorted(set(found))
    assert (len(found), found[-1]) == (17, 19)  # a chunk has four images, of three pairs
    assert "run.bag is damaged" in recording.warnings[0]


@pytest.mark.parametrize(
    ("encoder", "name"),
    [("libx264", "h264_nvenc"), ("libx265", "hevc;yuv420p;bgr8;bgr8"), ("libx264", "h264")],
)
def test_video_packets_keep_their_stamps_and_start_at_a_key_frame(
    tmp_path, rig, level, encoded, encoder, name
):
    packets = encoded(13, encoder)
    assert [packet.pts for packet in packets] != list(range(13))
    gs = [("/gs/image/ffmpeg", 40 * packet.pts, (name, packet)) for packet in packets[1:]]
    rs = [("/rs/image", 40 * n, level(n)) for n in range(13)]
    recording = BagRecording(record(tmp_path / "run", gs + rs), rig)
    found = [(level.number(pair.gs), level.number(pair.rs)) for pair in recording]
    assert found == [(number, number) for number in range(5, 13)]
    assert "4 packets on /gs/image/ffmpeg lack a key frame" in recording.warnings[0]


def test_the_frames_that_build_on_a_lost_packet_are_left_out(tmp_path, level, encoded):
    packets = [packet for packet in encoded(15) if packet.pts != 5]
    events = [("/camera/ffmpeg", 40 * packet.pts, ("libx264", packet)) for packet in packets]
    found = [level.number(each.image) for each in open_camera(record(tmp_path / "run", events))]
    assert found == [*range(5), *range(10, 15)]


@pytest.mark.parametrize("unstamped", ["/gs /rs", "/rs"])
def test_without_stamps_the_recorders_times_pair_the_views(tmp_path, rig, drive, unstamped):
    events = []
    for topic, stamp_ms, image in drive(range(5)):
        events.append((topic, -START_NS / MS if topic[:3] in unstamped else stamp_ms, image))
        events += [("/chatter", 0, "")] * 38 * (topic[:3] == "/rs")  # a millisecond each
    recording = BagRecording(record(tmp_path / "run", events), rig)
    assert numbers(recording) == list(range(5))
    assert [pair.stamp_ns - RECORDER_NS for pair in recording] == [40 * MS * n for n in range(5)]
    (warning,) = recording.warnings
    assert "sets no stamps on" in warning


@pytest.mark.parametrize("kind", ["mcap", "ros1"])
@pytest.mark.parametrize("lag_ms", [-300, 0, 300])
def test_each_pair_brings_the_gyro_up_to_past_its_exposure(tmp_path, rig, drive, kind, lag_ms):
    gyro = [("/imu/data", ms, ms / 1e3) for ms in range(-10, 500, 5)]
    events = sorted([*drive(range(4)), *gyro], key=lambda e: e[1] + lag_ms * ("imu" in e[0]))
    rig = rig.changed(imu={"time_offset": 0.02})
    pairs = list(open_recording(record(tmp_path / "run", events, kind), rig=rig))
    assert [(pair.gyro[-1].stamp_ns - pair.stamp_ns) / MS for pair in pairs] == [40] * 4
    expected = [(START_NS + ms * MS, (ms / 1e3, 0, 0)) for ms in range(-10, 165, 5)]
    assert [sample for pair in pairs for sample in pair.gyro] == expected


def test_one_imu_of_several_has_to_be_named(tmp_path, rig, drive):
    bag = record(tmp_path / "run", [("/a", 0, 1.0), ("/b", 0, 2.0), *drive([0])])

    def rates(recording):
        return [sample.rate[0] for pair in recording for sample in pair.gyro]

    assert not rates(recording := open_recording(bag, rig=rig))
    assert "imu_topic= names one: the IMU topics are /a, /b" in recording.warnings[0]
    assert rates(open_recording(bag, rig=rig, imu_topic="b")) == [2]
    assert not rates(open_recording(bag, rig=rig, imu_topic="none"))
    with pytest.raises(InputError, match="has no Imu on /c"):
        open_recording(bag, rig=rig, imu_topic="/c")


def test_one_camera_is_read_with_a_calibration_that_fits_its_images(tmp_path, drive, picture):
    events = [("/gs/camera_info", 0, INFO), ("/gs/image_raw", 0, picture(0, (64, 64)))]
    bag = record(
        tmp_path / "run", [*events, *drive([1]), ("/gs/image_raw", 80, picture(2, (64, 32)))]
    )
    with pytest.raises(InputError, match="name the camera with topic="):
        open_camera(bag)
    larger, same, wider = camera = open_camera(bag, topic="gs/image_raw")
    assert (same.stamp_ns, same.frame_id, same.camera_info) == (START_NS + 40 * MS, "eye", INFO)
    assert (larger.camera_info.k[:3], wider.camera_info) == ((80, 0, 31.5), None)
    assert ["is scaled to 64×64" in camera.warnings[0], "left out" in camera.warnings[1]] == [1, 1]


def open_topics(tmp_path, rig, topics, **options):
    events = [(topic, 0, np.zeros((2, 2), np.uint8)) for topic in topics.split()]
    return " ".join(BagRecording(record(tmp_path / "run", events), rig, **options).topics.values())


@pytest.mark.parametrize(
    ("topics", "options", "chosen"),
    [
        ("/rs/image /depth /gs/image /gs/image/compressed", {}, "/gs/image /rs/image"),
        ("/rs_rig/cam_global/raw /rs_rig/Rolling0/raw", {}, None),
        ("/gs/a/compressed /gs/a/zstd /gs/a/ffmpeg /rs/zstd /rs /rs/depth", {}, "/gs/a/zstd /rs"),
        ("/gs /gs/compressed /gs/compressed /rs", {}, "/gs/compressed /rs"),
        ("/a/zstd /b /b/zstd", {"gs_topic": "/a", "rs_topic": "/b/zstd"}, "/a/zstd /b/zstd"),
        ("/gs /rs /gt", {}, "/gs /rs"),
        ("/gs /rs /gt", {"truth": True}, None),
        ("/gs /rs", {"truth": True}, None),
        ("/left /right", {"gs_topic": "right", "rs_topic": "/left"}, "/right /left"),
    ],
)
def test_topics_are_found_where_the_choice_is_plain(tmp_path, rig, topics, options, chosen):
    assert open_topics(tmp_path, rig, topics, **options) == (chosen or topics)


@pytest.mark.parametrize(
    ("topics", "options", "cause"),
    [
        ("/left /right", {}, "gs_topic=: the image topics are /left, /right"),
        ("/gs /a/rs /b/rs", {}, "rs_topic="),
        ("/gs /rs", {"rs_topic": "/typo"}, "no images on /typo: the image topics are /gs, /rs"),
        ("/gs /rs", {"gs_topic": "/rs", "rs_topic": "/rs"}, "/rs is given for two streams"),
    ],
)
def test_otherwise_they_are_listed(tmp_path, rig, topics, options, cause):
    with pytest.raises(InputError, match=cause):
        open_topics(tmp_path, rig, topics, **options)


@pytest.mark.parametrize("kind", ["mcap", "sqlite3"])
def test_a_longer_bag_takes_no_more_memory(tmp_path, rig, drive, kind):
    def peak_bytes(pairs):
        bag = record(tmp_path / str(pairs), drive(range(pairs), (256, 256)), kind)
        tracemalloc.start()
        assert sum(1 for _ in BagRecording(bag, rig)) == pairs
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    short = peak_bytes(12)
    assert peak_bytes(120) < 1.2 * short


def read_back(path):
    """Messages by topic, decoded with nothing but the definitions in the file."""
    with path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_header().profile == "ros2"
        times = [message.log_time for *_, message in reader.iter_messages(log_time_order=False)]
        assert times == sorted(times)
    found = {}
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            found.setdefault(connection.topic, []).append(message)
    return found


def test_written_pairs_carry_the_stamps_of_the_rigs_cameras(tmp_path, rig, picture):
    rig = rig.model_copy(update={"rs": rig.rs.model_copy(update={"stamp_offset": -0.5})})
    gyro = (GyroSample(10**9 - 1, (0.1, 0.2, 0.3)),)
    write_pairs(tmp_path / "run.mcap", [Pair(picture(0), picture(100), 10**9, gyro=gyro)], rig)
    (rs,) = read_back(tmp_path / "run.mcap")["/dualbr/rs/image_raw"]
    assert (rs.header.stamp.sec, rs.header.stamp.nanosec) == (1, 500 * MS)
    assert numbers(recording := BagRecording(tmp_path / "run.mcap", rig)) == [0]
    assert [pair.gyro for pair in recording] == [gyro]


@pytest.mark.parametrize("kind", ["mcap", "sqlite3/message", "ros1"])
def test_sharp_frames_are_written_with_camera_info_among_the_other_topics(
    tmp_path, rig, drive, picture, kind
):
    others = [("/gs/camera_info", 0, INFO), ("/chatter", 0, "first")], [("/chatter", 0, "last")]
    source = record(tmp_path / "run", chain(others[0], drive(range(2)), others[1]), kind)
    recording = BagRecording(source, rig)
    pairs = list(recording)
    frames = [(pair.stamp_ns + 9, picture(n), "") for n, pair in enumerate(pairs)]
    blurred = Status(WARN, "blurred", {"explained": "false"})
    made = [
        (pair, SimpleNamespace(mid_ns=frame[0], status=blurred), [frame])
        for pair, frame in zip(pairs, frames, strict=True)
    ]
    write_bag(tmp_path / "out.mcap", made, "sharp", [], recording.other_messages())

    found = read_back(tmp_path / "out.mcap")
    assert [message.data for message in found.pop("/chatter")] == ["first", "last"]
    assert CameraInfo.from_message(*found.pop("/gs/camera_info")) == INFO
    images, infos = found.pop("/dualbr/sharp/image_raw"), found.pop("/dualbr/sharp/camera_info")
    (status,) = found.pop("/dualbr/reconstruct/status")[1].status
    assert (status.level, status.values[0].key, status.values[0].value) == (1, "explained", "false")
    assert not found
    for (stamp_ns, frame, _), image, info in zip(frames, images, infos, strict=True):
        assert np.array_equal(image_array(image), frame)
        assert image.header == info.header
        assert image.header.stamp.sec * 10**9 + image.header.stamp.nanosec == stamp_ns
        assert (image.header.frame_id, CameraInfo.from_message(info)) == ("eye", INFO)


@pytest.mark.parametrize("wild_ms", [-(10**6), 10**6])
def test_one_wild_stamp_holds_up_no_other_sample(tmp_path, rig, drive, wild_ms):
    gyro = [("/imu", ms, ms / 1e3) for ms in range(0, 300, 5)]
    events = sorted([*drive(range(4)), *gyro], key=lambda event: event[1])
    events = [("/imu", wild_ms, 0.05) if event is gyro[10] else event for event in events]
    pairs = list(open_recording(record(tmp_path / "run", events), rig=rig))
    assert [(pair.gyro[-1].stamp_ns - pair.stamp_ns) / MS for pair in pairs] == [60] * 4


def test_a_gyro_whose_clock_is_far_ahead_still_shows(tmp_path, rig, drive):
    events = [("/imu", 10**6, 1.0), ("/imu", 10**6 + 5, 1.0), *drive([0])]
    (pair,) = open_recording(record(tmp_path / "run", events), rig=rig)
    assert [(it.stamp_ns - START_NS) // MS for it in pair.gyro] == [10**6, 10**6 + 5]


def test_files_that_were_recorded_side_by_side_are_merged(tmp_path, rig, drive):
    gyro = [("/imu", ms, 1.0) for ms in range(0, 1700, 20)]
    (folder := tmp_path / "run").mkdir()
    for name, events in {"cameras": drive(range(40)), "imu": gyro}.items():
        shutil.move(record(tmp_path / name, events, "ros1"), folder)
    pairs = list(open_recording(folder, rig=rig))
    assert [(pair.gyro[-1].stamp_ns - pair.stamp_ns) / MS for pair in pairs] == [60] * 40
