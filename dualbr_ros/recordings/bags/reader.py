"""Any bag as one stream of ROS 2 messages: MCAP, SQLite or ROS 1, split, compressed or damaged."""

import heapq
import re
import shutil
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, ConnectionExtRosbag2
from rosbags.rosbag2.metadata import dump_qos_v8
from rosbags.serde import SerdeError
from rosbags.typesys import TypesysError
from zstandard import ZstdDecompressor, ZstdError

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.transports import ZSTD_MAGIC
from dualbr_ros.recordings.bags import salvage
from dualbr_ros.recordings.bags.messages import Message, Topic, deserialize, ros1_types
from dualbr_ros.recordings.timeline import natural_order

Names = Collection[str | None]  # of topics; None stands for one that the bag lacks
_FILE_NAME = re.compile(r".*\.(mcap|db3|bag)(\.zstd|\.active)?", re.DOTALL)
_SALVAGE = {
    "mcap": salvage.salvage_mcap,
    "db3": salvage.salvage_sqlite,
    "bag": salvage.salvage_ros1,
}


def is_bag(path: str | Path) -> bool:
    """Whether this is named like a bag file, or is a folder with such files."""
    return bool(_bag_files(Path(path)))


class Bag:
    """A bag's files, each opened by itself, so that a damaged one does not cost the others."""

    def __init__(self, path: str | Path, warn: Callable[[str], None]) -> None:
        path = Path(path)
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        files = _bag_files(path)
        if not files:
            raise InputError(f"{path}: not a bag (.mcap, .db3, .bag, or a folder of these)")
        self.warn = warn
        logs = map(salvage.write_ahead_log, files)
        self.inputs = [path, *files, *logs, files[0].with_name("metadata.yaml")]
        self._parts = [_BagFile(file) for file in files]
        self.counts: Counter[Topic] = sum((part.counts for part in self._parts), Counter())
        if not self.counts:
            raise InputError(f"{path}: no message in it can be read")
        if path.is_dir() and self._parts[0].kind != "bag":
            self._check_metadata(path, files)
        for part in self._parts:
            if not part.indexed:
                warn(f"{part.name} is cut off or damaged: {part.counts.total()} messages are left")

    def messages(self, names: Names) -> Iterator[Message]:
        """The messages on these topics, serialized for ROS 2, in the order of recording."""
        tracks = (
            chain.from_iterable(part.messages(names, self.warn) for part in parts)
            for parts in self._tracks(names)
        )
        for topic, recorded_ns, data in heapq.merge(*tracks, key=lambda each: each.recorded_ns):
            try:
                if topic.language == "ros1msg":
                    data = ros1_types(topic).ros1_to_cdr(data, topic.type)
                elif data[:4] == ZSTD_MAGIC:
                    data = ZstdDecompressor().decompressobj().decompress(data)
            except Exception:  # damage surfaces as any of a dozen kinds of error
                self.warn(f"skipped damaged messages on {topic.name}")
                continue
            yield Message(topic, recorded_ns, data)

    def read(self, names: Names) -> Iterator[tuple[str, Any]]:
        """Each of those messages with its fields and its `recorded_ns`, after its topic's name."""
        for stored in self.messages(names):
            try:
                message = deserialize(stored)
            except (SerdeError, TypesysError):
                self.warn(f"skipped damaged messages on {stored.topic.name}")
                continue
            message.recorded_ns = stored.recorded_ns
            yield stored.topic.name, message

    def first(self, names: Names, count: int) -> Iterator[Any]:
        """Yield the first messages on these topics."""
        return (message for _, message in islice(self.read(names), count))

    def _tracks(self, names: Names) -> list[list["_BagFile"]]:
        """Files that share one of these topics follow each other. Others ran side by side."""
        tracks: list[tuple[set[str], list[_BagFile]]] = []
        for part in self._parts:
            own = {topic.name for topic in part.counts if topic.name in names}
            if own:
                joined = [track for track in tracks if track[0] & own]
                tracks = [track for track in tracks if not track[0] & own]
                parts = [each for _, earlier in joined for each in earlier]
                tracks.append((own.union(*(topics for topics, _ in joined)), [*parts, part]))
        return [parts for _, parts in tracks]

    def _check_metadata(self, folder: Path, files: list[Path]) -> None:
        metadata = folder / "metadata.yaml"
        if not metadata.is_file():
            self.warn("metadata.yaml is missing, so the recording may not have ended cleanly")
            return
        listed = re.findall(r"[^\s/'\"]+\.(?:mcap|db3)", metadata.read_text(errors="replace"))
        for name in sorted(set(listed)):
            if not any(name in file.name for file in files):
                self.warn(f"{name} is listed in metadata.yaml, but missing")


class _BagFile:
    """One file. It is read by its index, and without one it is salvaged."""

    def __init__(self, file: Path) -> None:
        self.name = file.name
        self.kind = _FILE_NAME.sub(r"\1", file.name)
        self._file = self._inflate(file) if file.suffix == ".zstd" else file
        self.counts: Counter[Topic] = Counter()
        self.indexed = False
        self._topics: dict[int, Topic] = {}  # by the number of their connection or channel
        log = salvage.write_ahead_log(file)
        if not (self.kind == "db3" and log.exists() and log.stat().st_size):
            with suppress(Exception), self._reader() as reader:
                for connection in reader.connections:
                    topic = self._topics[connection.id] = _topic(connection)
                    self.counts[topic] += connection.msgcount
                self._chunks = salvage.chunk_index(self._file) if self.kind == "mcap" else []
                self.indexed = True
        if not self.indexed:
            self._file.open("rb").close()  # a file that we may not read is not a damaged one
            self.counts = Counter(message.topic for message in self._salvaged())

    def messages(self, names: Names, warn: Callable[[str], None]) -> Iterator[Message]:
        topics = {number: each for number, each in self._topics.items() if each.name in names}
        last_ns = -1
        if self.indexed:
            try:
                for message in self._by_index(topics, warn) if topics else ():
                    last_ns = message.recorded_ns
                    yield message
                return
            except Exception:
                warn(f"{self.name} is damaged, so some of its messages are left out")
        for message in self._salvaged():
            if message.topic.name in names and message.recorded_ns > last_ns:
                yield message

    def _by_index(self, topics: dict[int, Topic], warn: Callable[[str], None]) -> Iterator[Message]:
        if self._chunks:
            yield from salvage.indexed_messages(self._file, self._chunks, topics, warn)
            return
        with self._reader() as reader:
            wanted = [each for each in reader.connections if each.id in topics]
            for connection, recorded_ns, data in reader.messages(wanted):
                yield Message(topics[connection.id], recorded_ns, data)

    def _reader(self) -> rosbag1.Reader | rosbag2.Reader:
        return (rosbag1 if self.kind == "bag" else rosbag2).Reader(self._file)

    def _salvaged(self) -> Iterator[Message]:
        with suppress(Exception):
            yield from _SALVAGE[self.kind](self._file)

    def _inflate(self, file: Path) -> Path:
        """A temporary copy of as much as can be decompressed, as an index needs to seek."""
        copy = Path(mkdtemp(prefix="dualbr-"), file.stem)
        weakref.finalize(self, shutil.rmtree, copy.parent)
        with file.open("rb") as source, copy.open("wb") as target, suppress(ZstdError):
            ZstdDecompressor().copy_stream(source, target)
        return copy


def _bag_files(path: Path) -> list[Path]:
    files = sorted(path.glob("[!.]*"), key=natural_order) if path.is_dir() else [path]
    files = [file for file in files if _FILE_NAME.fullmatch(file.name) and not file.is_dir()]
    # `ros2 bag play` leaves a decompressed copy beside each compressed file.
    return [
        file for file in files if not (file.suffix == ".zstd" and file.with_suffix("") in files)
    ]


def _topic(connection: Connection) -> Topic:
    name, kind, definition = connection.topic, connection.msgtype, connection.msgdef
    if not isinstance(connection.ext, ConnectionExtRosbag2):
        return Topic(name, kind, "ros1msg", definition.data)
    language = {"MSG": "ros2msg", "IDL": "ros2idl", "NONE": ""}[definition.format.name]
    qos = dump_qos_v8(connection.ext.offered_qos_profiles)
    return Topic(name, kind, language, definition.data, qos)
