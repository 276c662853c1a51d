"""How a part of the pipeline is doing, and what can be wrong with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

OK, WARN, ERROR = b"\x00", b"\x01", b"\x02"  # the levels of REP 107, as its messages hold them


@dataclass(frozen=True)
class Status:
    """The content of a `diagnostic_msgs/DiagnosticStatus`."""

    level: bytes
    message: str
    values: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Trouble:
    """A fault that a node reports on `/diagnostics`."""

    kind: str  # stays the same while the figures in the text change
    level: bytes
    text: str  # what it is, and its remedy
