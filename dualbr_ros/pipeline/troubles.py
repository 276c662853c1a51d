"""What can be wrong with a running pipeline, and how badly."""

from dataclasses import dataclass

OK, WARN, ERROR = b"\x00", b"\x01", b"\x02"  # the levels of REP 107, as its messages hold them


@dataclass(frozen=True)
class Trouble:
    """Something that is wrong."""

    kind: str  # stays the same while the figures in the text change
    level: bytes
    text: str  # what it is, and its remedy
