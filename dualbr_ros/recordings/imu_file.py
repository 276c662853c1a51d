"""An IMU's samples in a CSV file, as EuRoC, TUM VI and Kalibr keep them."""

import heapq
import re
from collections.abc import Callable, Iterator
from itertools import islice, tee, zip_longest
from pathlib import Path

from dualbr_ros.errors import InputError, argument
from dualbr_ros.files import csv_rows
from dualbr_ros.imaging.feed import RawImage
from dualbr_ros.imaging.imu import AccelSample, GyroSample, ImuSample
from dualbr_ros.recordings.source import NO_TOPIC, Source

LAYOUT = "a stamp in whole ns, three rates in rad/s, and optionally three accelerations"
_RATE_COLUMN = re.compile(r"(w|omega|gyr|g[_xyz]|angular)", re.IGNORECASE)


def attach_imu(source: Source, name: str | Path | None) -> Path | None:
    """Check the IMU file of a recording that is no bag, if one is named, and return its path."""
    if not name or name == NO_TOPIC:
        return None
    if not (path := Path(name)).is_file():
        raise InputError(
            f"only a bag has topics, so {argument('imu_topic')} should name a CSV file here: "
            f"{path} is none"
        )
    if next(_samples(path, source.warn), None) is None:
        raise InputError(f"{path}: each row should hold {LAYOUT}")
    source.has_gyro, source.inputs = True, [*source.inputs, path]
    return path


def with_imu(
    images: Iterator[RawImage], path: Path | None, warn: Callable[[str], None]
) -> Iterator[RawImage | ImuSample]:
    """Merge images and a file's samples into one stream, by their stamps."""
    # One wild stamp must not hold up the rest, so a sample is due no later than the next row.
    copies = tee(_samples(path, warn) if path else (), 3)
    ahead = (islice(each, skip, None) for skip, each in enumerate(copies))
    due = ((min(it.stamp_ns for it in near if it), near[0]) for near in zip_longest(*ahead))
    merged = heapq.merge(((it.stamp_ns, it) for it in images), due, key=lambda it: it[0])
    return (item for _, item in merged)


def _samples(path: Path, warn: Callable[[str], None]) -> Iterator[ImuSample]:
    read = False
    for _, row in csv_rows(path):
        try:
            stamp_ns, (wx, wy, wz, *force) = int(row[0]), map(float, row[1:7])
            if abs(stamp_ns) >= 2**63:
                raise ValueError
        except ValueError:
            if read or row[0].isdigit():  # or else it is a title or a header
                warn(f"skipped rows of {path} that do not hold {LAYOUT}")
            elif row[3:] and row[1][:1].isalpha() and not _RATE_COLUMN.match(row[1]):
                raise InputError(f"{path}: the columns should be {LAYOUT}") from None
            continue
        read = True
        yield GyroSample(stamp_ns, (wx, wy, wz))
        if len(force) == 3:
            yield AccelSample(stamp_ns, (force[0], force[1], force[2]))
