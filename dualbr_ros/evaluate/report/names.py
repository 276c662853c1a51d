"""What the report calls each figure and each source of images, and how it writes the numbers."""

from typing import Any, NamedTuple

from dualbr_ros.evaluate.scoring import BLURRED, RS, TRUTH

METHOD_COLOURS = 5  # as many as report.css has
LABELS = {BLURRED: "Blurred input", RS: "RS input", TRUTH: "Truth"}
NOT_MEASURED = "–"


class Metric(NamedTuple):
    """How to show one figure."""

    label: str
    pattern: str
    better: int = 0  # 1 if higher is better, −1 if lower is
    scale: float = 1

    def text(self, value: float | str | None) -> str:
        """The figure as it is printed."""
        if value is None or isinstance(value, str):
            return value or NOT_MEASURED
        return self.pattern.format(value * self.scale)


METRICS = {
    "psnr": Metric("PSNR, dB", "{:.2f}", 1),
    "ssim": Metric("SSIM", "{:.4f}", 1),
    "tof": Metric("tOF, px", "{:.2f}", -1),
    "lpips": Metric("LPIPS", "{:.4f}", -1),
    "tlp": Metric("tLP ×100", "{:.2f}", -1, 100),
    "reblur_error": Metric("Re-blur error", "{:.2f}", -1),
    "confidence": Metric("Confidence", "{:.2f}"),
    "sharpness_gain": Metric("Sharpness gain", "{:.2f}×"),
    "tracks": Metric("Features tracked", "{:.0f}", 1),
    "seconds": Metric("Time a pair", "{:.0f} ms", -1, 1000),
    "tracked": Metric("SLAM tracked", "{:.0f}%", 1, 100),
    "ate": Metric("SLAM ATE", "{:.2f}%", -1, 100),
    "abs_rel": Metric("Depth AbsRel", "{:.3f}", -1),
    "coverage": Metric("Depth coverage", "{:.0f}%", 1, 100),
    "iou": Metric("Mask IoU", "{:.2f}", 1),
}


class Source(NamedTuple):
    """An input, a method or the truth."""

    name: str
    label: str
    style: str  # the CSS class that gives it its colour


def sources(summary: dict[str, Any]) -> list[Source]:
    """The inputs, the methods and the truth, in that order."""
    methods = [
        Source(name, name, f"method{number % METHOD_COLOURS}")
        for number, name in enumerate(summary["methods"])
    ]
    blurred, rs, truth = (Source(name, label, name) for name, label in LABELS.items())
    return [blurred, rs, *methods, truth]
