"""Reading the `times.csv` of a folder of frames, also after a spreadsheet has saved it."""

import csv
import re
from itertools import pairwise
from pathlib import Path

from dualbr_ros.errors import InputError

TIMES_FILE = "times.csv"
COLUMNS = ("file", "stamp_ns")
MAX_BYTES = 1 << 28  # eight million frames


def read_times(path: Path, names: list[str]) -> list[int]:
    """The stamps of the images with these names, in their order."""
    stamps_ns: dict[str, int] = {}
    for line, name, stamp in _rows(path):
        if not re.fullmatch(r"-?[0-9]{1,19}", stamp) or abs(int(stamp)) >= 2**63:
            raise InputError(
                f"{path}, line {line}: stamp_ns should be whole nanoseconds, not {stamp!r:.40}"
            )
        if stamps_ns.setdefault(name, int(stamp)) != int(stamp):
            raise InputError(f"{path}, line {line}: {name!r:.60} has two stamps")
    if missing := [name for name in names if name not in stamps_ns]:
        raise InputError(f"{path} has no stamp for {missing[0]}")
    for earlier, later in pairwise(names):
        if stamps_ns[earlier] == stamps_ns[later]:
            raise InputError(f"{path}: {earlier} and {later} have the same stamp: was it rounded?")
    return [stamps_ns[name] for name in names]


def _rows(path: Path) -> list[tuple[int, str, str]]:
    """The line number, the file and the stamp of each row that is not blank."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: save it as UTF-8") from None
    reader = csv.reader(text.splitlines(), delimiter=max(",;\t", key=text.count))
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from None
    rows = [(line, row) for line, row in rows if any(row)]
    lowered = ([cell.lower() for cell in row] for _, row in rows)
    headers = ((at, row) for at, row in enumerate(lowered) if set(COLUMNS) <= set(row))
    at, header = next(headers, (0, []))  # a title may stand above it
    if not header:
        raise InputError(f"{path}: a first line should name the columns {','.join(COLUMNS)}")
    name, stamp = map(header.index, COLUMNS)
    padded = ((line, row + [""] * len(header)) for line, row in rows[at + 1 :])
    return [(line, row[name], row[stamp]) for line, row in padded]
