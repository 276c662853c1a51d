"""An indexed MCAP file, read chunk by chunk, so that a damaged chunk costs only itself."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from io import BytesIO
from pathlib import Path

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.reader import SeekingReader
from mcap.stream_reader import breakup_chunk

from dualbr_ros.recordings.bags.messages import Message, Topic

RECORD_HEAD_BYTES = 9  # its kind and its length


def chunk_index(path: Path) -> list[records.ChunkIndex]:
    """Where the chunks are, in the order of time. A file need not have any."""
    with path.open("rb") as file:
        summary = SeekingReader(file).get_summary()
    chunks = summary.chunk_indexes if summary else []
    return sorted(chunks, key=lambda chunk: (chunk.message_start_time, chunk.chunk_start_offset))


def indexed_messages(
    path: Path,
    chunks: list[records.ChunkIndex],
    topics: Mapping[int, Topic],
    warn: Callable[[str], None],
) -> Iterator[Message]:
    """The messages of these channels, in the order of recording, although chunks may overlap."""
    waiting: list[tuple[int, int, int, Message]] = []
    with path.open("rb") as file:
        for number, chunk in enumerate(chunks):
            if chunk.message_index_offsets and not topics.keys() & chunk.message_index_offsets:
                continue
            while waiting and waiting[0][0] <= chunk.message_start_time:
                yield heapq.heappop(waiting)[-1]
            try:
                file.seek(chunk.chunk_start_offset + RECORD_HEAD_BYTES)
                body = BytesIO(file.read(chunk.chunk_length - RECORD_HEAD_BYTES))
                found = breakup_chunk(records.Chunk.read(ReadDataStream(body)), validate_crc=True)
            except Exception:  # damage surfaces as any of a dozen kinds of error
                warn(f"{path.name} has damaged chunks, whose messages are left out")
                continue
            for place, each in enumerate(found):
                if isinstance(each, records.Message) and each.channel_id in topics:
                    message = Message(topics[each.channel_id], each.log_time, each.data)
                    heapq.heappush(waiting, (each.log_time, number, place, message))
    yield from (entry[-1] for entry in sorted(waiting))
