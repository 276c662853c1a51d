"""`metrics.json`, one page that shows it and needs nothing else, and its gist for a terminal."""

from dualbr_ros.evaluate.report.page import (
    MAX_PICTURED_RECORDINGS,
    METRICS_FILE,
    PAGE,
    write_report,
)
from dualbr_ros.evaluate.report.terminal import as_text

__all__ = ["MAX_PICTURED_RECORDINGS", "METRICS_FILE", "PAGE", "as_text", "write_report"]
