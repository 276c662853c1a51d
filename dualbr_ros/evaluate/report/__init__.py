"""`metrics.json`, and one page that shows it and needs nothing else."""

from dualbr_ros.evaluate.report.page import METRICS_FILE, PAGE, write_report

__all__ = ["METRICS_FILE", "PAGE", "write_report"]
