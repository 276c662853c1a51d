"""Where a node's services put what they save."""

from datetime import datetime, timezone
from pathlib import Path


def dated(folder: str, name: str) -> Path:
    """A new file's path in a folder, with the time in place of the name's `{}`."""
    now = datetime.now(timezone.utc).strftime("%Y%m%dT%H%M%S.%fZ")
    return Path(folder).expanduser().absolute() / name.format(now)
