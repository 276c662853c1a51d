"""When the images of a video or a folder were taken, and which two belong together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from decimal import Decimal
from functools import cached_property
from itertools import accumulate, pairwise, zip_longest
from pathlib import Path

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.files import csv_rows

EPOCH_S = (10**9, 4 * 10**9)  # from 2001 to 2096
UNITS_NS = (10**9, 10**6, 10**3, 1)
LONGEST_PERIOD_NS = 11 * 10**9  # a rig's longest, with jitter
RATE_TOLERANCE = 0.1  # within this of the rig's period, numbers are times
TIMES_FILE = "times.csv"
COLUMNS = ("file", "stamp_ns")
MAX_TIMES_BYTES = 1 << 28  # eight million frames

STAMPS = "stamps"
NUMBERS = "numbers"
VIDEO = "video"
DELAYED_VIDEO = "delayed video"  # whose first timestamp does not show when it began
# Seconds and nanoseconds as two fields, or one number with or without a fraction.
_NUMBER = re.compile(r"((?<![0-9])[0-9]{10}[_-][0-9]{1,9}(?![0-9])|[0-9]+(?:[.,][0-9]+)?)")
# A date, a time of day, and then a fraction of a second or a counter.
_DATE_TIME = re.compile(
    r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_t ]{0,2}(\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)"
    r"(?:[-_.,]|(?=(?:\d{3})+(?!\d)))(\d{1,9})(?!\d)",
    re.ASCII,
)


@dataclass(frozen=True)
class Timeline:
    """A rising number for each image. Its `clock` says what kind of number that is."""

    ticks: Sequence[int]
    clock: str = ""
    tick_ns: int = 0  # 0 if the unit is unknown
    known_step: float = 0

    @cached_property
    def step(self) -> float:
        """The ticks from one frame to the next, where none was lost."""
        steps = [later - earlier for earlier, later in pairwise(self.ticks)]
        if self.known_step or not steps:
            return self.known_step or 1.0
        usual = sorted(steps)[len(steps) // 4]
        return float(np.mean([step for step in steps if usual / 2 < step < usual * 1.5]))

    @cached_property
    def slots(self) -> list[int]:
        """The number that each image would have if none had been lost."""
        steps = (round((later - earlier) / self.step) for earlier, later in pairwise(self.ticks))
        slots = list(accumulate(steps, initial=0))
        for index in reversed(range(len(slots) - 1)):  # a late frame has not lost its own slot
            slots[index] = min(slots[index], slots[index + 1] - 1)
        return [slot - slots[0] for slot in slots]

    def stamps_ns(self, period_ns: int | None = None) -> list[int] | None:
        """The ticks as times, if they are such. A rig's period gives bare numbers their unit."""
        unit_ns = self.tick_ns if self.clock == STAMPS or period_ns is None else 0
        if self.clock == NUMBERS and period_ns and self.step > 1:
            units = [self.tick_ns] if self.tick_ns else UNITS_NS[1:]
            fitting = (u for u in units if abs(self.step * u / period_ns - 1) < RATE_TOLERANCE)
            unit_ns = next(fitting, 0)
        fits = unit_ns and self.ticks[-1] * unit_ns < EPOCH_S[1] * 10**9
        return [tick * unit_ns for tick in self.ticks] if fits else None


def in_order(files: Sequence[Path]) -> tuple[list[Path], Timeline]:
    """Files by the number in their names that best tells their time, or else in natural order."""
    files = sorted(files, key=natural_order)
    parts = [_NUMBER.split(_DATE_TIME.sub(_unix_time, file.stem.lower())) for file in files]
    alike = len({tuple(each[::2]) for each in parts}) == 1
    columns = zip(*(each[1::2] for each in parts), strict=True) if alike else ()
    fields = [_values(column) for column in columns if len(set(column)) > 1]
    stamped = [field for field in fields if _epoch_unit_ns(field)]
    if len(fields := stamped or fields) > 1:  # such as a counter, and a clock that is finer
        rising = (field for field in fields if all(a < b for a, b in pairwise(field)))
        fields = sorted(rising, key=lambda field: (_has_fractions(field), field[-1] - field[0]))[
            -1:
        ]
    if not fields or len(set(fields[0])) < len(files):
        return files, Timeline(range(len(files)))
    values, files = map(list, zip(*sorted(zip(fields[0], files, strict=True)), strict=True))
    if stamped or _has_fractions(values):
        unit_ns = _epoch_unit_ns(values) or 10**9
        ticks = [int(value * unit_ns) for value in values]
        if len(set(ticks)) == len(ticks):
            return files, Timeline(ticks, STAMPS if stamped else NUMBERS, 1)
        return files, Timeline(range(len(files)))
    return files, Timeline([int(value) for value in values], NUMBERS)


def read_times(path: Path, names: list[str]) -> list[int]:
    """Return these images' stamps from a `times.csv`, also after a spreadsheet has saved it."""
    if path.stat().st_size > MAX_TIMES_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_TIMES_BYTES >> 20} MiB")
    rows = csv_rows(path)
    lowered = ([cell.lower() for cell in row] for _, row in rows)  # a title may stand above it
    if not (header := next((row for row in lowered if set(COLUMNS) <= set(row)), None)):
        raise InputError(f"{path}: a first line should name the columns {','.join(COLUMNS)}")
    stamps_ns: dict[str, int] = {}
    for line, row in rows:
        name, stamp = map(dict(zip_longest(header, row, fillvalue="")).__getitem__, COLUMNS)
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


def natural_order(path: Path) -> list[str | int]:
    """A sort key under which frame_2 comes before frame_10."""
    parts = re.split(r"([0-9]+)", path.name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def paired_slots(gs: Timeline, rs: Timeline) -> tuple[list[int], list[int]] | None:
    """Slots that both views share. None if images are missing, and nothing says which."""
    is_video = {gs.clock, rs.clock} & {VIDEO, DELAYED_VIDEO}
    if gs.slots == rs.slots and not is_video:
        return gs.slots, rs.slots  # whatever number each camera starts counting from
    fine, coarse = sorted((gs.step, rs.step))
    short, long = sorted(each.ticks[-1] - each.ticks[0] for each in (gs, rs))
    if coarse > 1.75 * fine and short > 0.75 * long:  # one has lost every other frame
        gs, rs = (replace(each, known_step=fine) for each in (gs, rs))
    lead = round((rs.ticks[0] - gs.ticks[0]) / gs.step)
    if gs.clock == rs.clock and gs.clock in (STAMPS, NUMBERS, VIDEO):
        slots = [s - min(lead, 0) for s in gs.slots], [s + max(lead, 0) for s in rs.slots]
        unbroken = all(len(each.ticks) == each.slots[-1] + 1 for each in (gs, rs))
        if mostly_agree(*slots, 1):
            renumbered = gs.clock == NUMBERS and unbroken and gs.ticks[-1] != rs.ticks[-1]
            return None if renumbered else slots
    # Each camera has its own count. A video may end early, but a folder has to account for all.
    return (gs.slots, rs.slots) if is_video or gs.slots[-1] == rs.slots[-1] else None


def mostly_agree(a: Sequence[int], b: Sequence[int], slop: int) -> bool:
    """Whether over half of the shorter of two rising lists is less than `slop` from the other."""
    few, many = (np.array(each, float) - a[0] for each in sorted((a, b), key=len))
    near = np.searchsorted(many, few + slop) > np.searchsorted(many, few - slop, side="right")
    return bool(near.mean() > 0.5)


def _unix_time(match: re.Match[str]) -> str:
    """Rewrite a date and time as Unix time. It is taken for UTC, as a name has no zone."""
    *parts, rest = match.groups()
    try:
        time = datetime.strptime("".join(parts), "%Y%m%d%H%M%S").replace(tzinfo=timezone.utc)
    except ValueError:
        return match[0]
    return f"{time.timestamp():.0f}{'.' if match[0].endswith('.' + rest) else '_'}{rest}"


def _values(texts: Sequence[str]) -> list[Decimal]:
    """Parse one numeric field of the files' names, given its text in each."""
    fields = [re.split("[-_.,]", text) for text in texts]
    wholes, lasts = {field[0] for field in fields}, [field[-1] for field in fields]
    digits = max(len(field[1]) if field[1:] else 0 for field in fields)
    if any(re.search("[-_]", text) for text in texts):
        # After the time at which a recording began, or the whole second, may come a counter.
        steps = [int(later) - int(earlier) for earlier, later in pairwise(lasts)]
        if len(wholes) == 1 or digits % 3 or min(steps) == 1:
            return list(map(Decimal, lasts))
    # A ROS stamp's two fields around a point are no decimal, as the second has no leading zeros.
    elif digits != 9 or len(wholes) == 1 or any(re.match("0.", last) for last in lasts):
        digits = 0
    return [Decimal(f"{f[0]}.{f[1].zfill(digits)}" if f[1:] else f[0]) for f in fields]


def _has_fractions(values: Sequence[Decimal]) -> bool:
    return any(value != int(value) for value in values)


def _epoch_unit_ns(values: Sequence[Decimal]) -> int:
    """The unit in which these are times of our day, or 0.

    An uptime in a finer unit can have as many digits, but its frames would be far apart.
    """
    low, high = (seconds * 10**9 for seconds in EPOCH_S)
    least, most = min(values), max(values)
    step = min((later - earlier for earlier, later in pairwise(sorted(set(values)))), default=0)
    units = (unit for unit in UNITS_NS if low <= least * unit and most * unit < high)
    return next((unit for unit in units if step * unit <= LONGEST_PERIOD_NS), 0)
