"""The summary as line plots, laid out in percent, so that their text keeps its size."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dualbr_ros.evaluate.report.names import METRICS, Source, sources
from dualbr_ros.evaluate.scene import SceneResult
from dualbr_ros.evaluate.scoring import BLURRED
from dualbr_ros.evaluate.sweeps import SWEEPS

TICKS = 5  # about this many on an axis
MAX_MARKED_POINTS = 32
MAX_COLUMN_WIDTH = 12.5  # so that the outer ones stay within the margins

Point = tuple[float, float]


class Tick(NamedTuple):
    position: float
    text: str


class Line(NamedTuple):
    source: Source
    points: list[Point]
    marked: bool  # whether the points are few enough to draw


class Column(NamedTuple):
    """The points at one x. It tells their values, and may link to a place in the viewer."""

    left: float
    width: float
    target: str
    note: str


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    lines: list[Line]
    columns: list[Column]


def by_instant(summary: dict[str, Any]) -> Plot | None:
    """PSNR through the exposure. The blurred input is at its best in the middle."""
    series = {
        source: sorted(
            (int(number) + 1, own["psnr"])
            for number, own in summary["results"].get(source.name, {}).get("instants", {}).items()
        )
        for source in sources(summary)
    }
    if all(len(points) < 2 for points in series.values()):
        return None
    title = "PSNR through the exposure, dB"
    return _plot(title, "frame of the pair", series, link=lambda x: f"#frame={x:.0f}")


def by_pair(summary: dict[str, Any], scene: SceneResult, place: int, metric: str) -> Plot | None:
    """One figure through the recording at `place`."""
    points, run = scene.timeline.points(), scene.timeline.pairs_per_point
    series = {
        source: [
            (point["pair"], point[source.name][metric])
            for point in points
            if metric in point.get(source.name, ())
        ]
        for source in sources(summary)
    }
    x_label = "pair" if run == 1 else f"pair (each point is the mean of {run})"
    title = METRICS[metric].label
    title += f": {scene.name}" if summary["recordings"][1:] else ""
    return _plot(title, x_label, series, link=lambda x: f"#recording={place + 1}&pair={x:.0f}")


def sweeps(summary: dict[str, Any]) -> list[Plot]:
    """How each method holds up as a fault grows, beside what the blurred input scores."""
    metric, plots = "reblur_error" if summary["psnr"] is None else "psnr", []
    for name, swept in summary.get("sweeps", {}).items():
        levels = [f"{level:g}" for level in SWEEPS[name].levels]
        series = {}
        for source in sources(summary):
            unspoilt = summary["results"].get(source.name, {}).get(metric)
            if source.name in swept:
                values = [unspoilt, *(swept[source.name][level][metric] for level in levels)]
                series[source] = list(enumerate(values))
            elif source.name == BLURRED and unspoilt is not None:
                series[source] = [(x, unspoilt) for x in range(len(levels) + 1)]
        title = f"{SWEEPS[name].title}: {METRICS[metric].label}"
        plots.append(_plot(title, SWEEPS[name].unit, series, ["none", *levels]))
    return [plot for plot in plots if plot]


def _plot(
    title: str,
    x_label: str,
    series: Mapping[Source, Sequence[Point]],
    x_names: Sequence[str] = (),
    link: Callable[[float], str] | None = None,
) -> Plot | None:
    everything = [point for points in series.values() for point in points]
    if not everything:
        return None
    xs, ys = zip(*everything, strict=True)
    x_low, x_high = min(xs), max(max(xs), min(xs) + 1)
    x_ticks = [x for x in _round_numbers(x_low, x_high, TICKS + 3, 1) if x_low <= x <= x_high]
    y_ticks = _round_numbers(min(ys), max(ys), TICKS, 0.01)

    def place(x: float, y: float) -> Point:
        across = (x - x_low) / (x_high - x_low)
        up = (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0])
        return round(100 * across, 2), round(100 - 100 * up, 2)

    lines = [
        Line(source, [place(*point) for point in points], len(points) <= MAX_MARKED_POINTS)
        for source, points in series.items()
        if points
    ]
    notes: dict[float, list[str]] = defaultdict(list)
    for source, points in series.items():
        for x, y in points:
            notes[x].append(f"{source.short}: {y:.2f}")
    width = min(100 / max(len(notes) - 1, 1), MAX_COLUMN_WIDTH)
    columns = [
        Column(
            round(place(x, 0)[0] - width / 2, 2),
            round(width, 2),
            link(x) if link else "",
            "\n".join(own),
        )
        for x, own in notes.items()
    ]
    return Plot(
        title,
        x_label,
        [Tick(place(x, 0)[0], x_names[int(x)] if x_names else f"{x:.0f}") for x in x_ticks],
        [Tick(place(0, y)[1], f"{y:g}") for y in y_ticks],
        lines,
        columns,
    )


def _round_numbers(low: float, high: float, count: int, least_step: float) -> list[float]:
    """At least two, evenly spaced by 1, 2 or 5 times a power of ten, that enclose the range."""
    rough = max((high - low) / count, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [number * step for number in range(first, max(math.ceil(high / step), first + 1) + 1)]
