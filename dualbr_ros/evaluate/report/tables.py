"""The summary as tables, for the page and for the terminal."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from dualbr_ros.evaluate.report.names import METRICS, NOT_MEASURED, Metric, Source, sources
from dualbr_ros.evaluate.scoring import BLURRED, RS, TRUTH
from dualbr_ros.evaluate.summary import HEADLINE
from dualbr_ros.evaluate.uniform import BETWEEN, EXPOSURE
from dualbr_ros.evaluate.verdict import BAD, DOUBTFUL, GOOD

WITH_TRUTH = ("psnr", "unmatched_psnr", "sharpness", *HEADLINE[1:])
UNIFORM = ("psnr", "sharpness", "ssim", "sharpness_gain")
PARTS = {EXPOSURE: "Inside an exposure", BETWEEN: "Between exposures"}
WITHOUT_TRUTH = ("reblur_error", "confidence", "sharpness_gain", "tracks", "seconds")
TASKS = ("tracked", "ate", "coverage", "abs_rel", "iou")
STREAMS = {"gs": "GS", "rs": "RS", "truth": "Truth"}


class Cell(NamedTuple):
    text: str
    best: bool = False


class Row(NamedTuple):
    label: str
    cells: list[Cell]
    style: str = ""


@dataclass(frozen=True)
class Table:
    """Rows of text under `columns`. The rows' labels stand under `title`."""

    title: str
    columns: list[str]
    rows: list[Row]
    terms: list[Metric] = field(default_factory=list)  # those of the columns, to be explained


def quality(summary: dict[str, Any]) -> Table | None:
    """The figures that need truth, over the whole sequence."""
    return _by_source("Against the truth", sources(summary), summary["results"], WITH_TRUTH)


def blind(summary: dict[str, Any]) -> Table | None:
    """The figures that need none."""
    return _by_source("Without truth", sources(summary), summary["results"], WITHOUT_TRUTH)


def uniform(summary: dict[str, Any]) -> list[Table]:
    """The even output, where the cameras looked and where they did not."""
    even = summary.get("uniform", {})
    tables = (
        _by_source(f"{title}, at {even['rate_hz']:g} Hz", sources(summary), even[part], UNIFORM)
        for part, title in PARTS.items()
        if part in even
    )
    return [table for table in tables if table]


def tasks(summary: dict[str, Any]) -> Table | None:
    """How well perception works on each source."""
    return _by_source("Perception", sources(summary), summary.get("tasks", {}), TASKS)


def subsets(summary: dict[str, Any]) -> list[Table]:
    """One table for each of the paper's subsets that the frames allow."""
    results = summary["results"]
    tables = (
        _by_source(
            f"×{count}",
            sources(summary),
            {name: own.get("subsets", {}).get(count, {}) for name, own in results.items()},
            HEADLINE,
        )
        for count in sorted(results[BLURRED].get("subsets", ()))
    )
    return [table for table in tables if table]


def recordings(summary: dict[str, Any]) -> Table:
    """Each recording's main figures, worst first, and their mean with each counted alike."""
    methods, with_truth = summary["methods"], summary["psnr"] is not None
    shown = [source for source in sources(summary) if source.name != TRUTH]
    if with_truth:
        columns = [(source, "psnr") for source in shown]
        others = "unmatched_psnr", "sharpness", "ssim"
        columns += [(source, name) for source in shown if source.name in methods for name in others]
    else:
        columns = [(source, "tracks") for source in shown if source.name != RS]
        columns += [(source, "reblur_error") for source in shown if source.name in methods]
    columns = [
        (source, name) for source, name in columns if name in summary["results"][source.name]
    ]
    rows = []
    for each in (summary["recordings"][place] for place in worst_first(summary)):
        results = each["results"]
        texts = [METRICS[m].text(results.get(source.name, {}).get(m)) for source, m in columns]
        explained = f"{each['verdicts'][methods[0]]['explained_pairs']} of {each['pairs']}"
        rows.append(Row(each["name"], [Cell(text) for text in (explained, *texts)]))
    means = [Cell("")]
    for source, name in columns:
        own = (each["results"].get(source.name, {}) for each in summary["recordings"])
        means.append(Cell(METRICS[name].text(fmean(each[name] for each in own if name in each))))
    titles = [f"{source.short}\n{METRICS[name].label}" for source, name in columns]
    return Table("Recording", ["Pairs explained", *titles], [*rows, Row("Mean", means)])


def worst_first(summary: dict[str, Any]) -> list[int]:
    """The recordings' places: failures, then by the first method's verdict, PSNR and re-blur."""

    def rank(place: int) -> tuple[bool, int, float, float]:
        recording, method = summary["recordings"][place], summary["methods"][0]
        own = recording["results"].get(method, {})
        level = [BAD, DOUBTFUL, GOOD].index(recording["verdicts"][method]["level"])
        return (
            not recording["failure"],
            level,
            own.get("psnr", math.inf),
            -own.get("reblur_error", 0),
        )

    return sorted(range(len(summary["recordings"])), key=rank)


def health(recording: dict[str, Any]) -> Table:
    """Each camera's rate and losses."""
    rows, read = [], recording["topics"] or recording["files"]
    for name, stream in recording["health"]["streams"].items():
        causes = "; ".join(f"{count}: {cause}" for cause, count in stream["unpaired"].items())
        paired = name != TRUTH
        texts = [
            *([read[name]] if read else []),
            str(stream["images"]),
            f"{stream['rate_hz']:.2f} Hz" if stream["rate_hz"] else NOT_MEASURED,
            str(stream["missing"]) if paired else NOT_MEASURED,
            str(stream["steps_back"]),
            (causes or "0") if paired else NOT_MEASURED,
        ]
        rows.append(Row(STREAMS[name], [Cell(text) for text in texts]))
    columns = ["Images", "Rate", "Missing", "Steps back", "Unpaired"]
    where = "Topic" if recording["topics"] else "File"
    return Table("Camera", [where, *columns] if read else columns, rows)


def _by_source(
    title: str, order: list[Source], figures: Mapping[str, Any], metrics: Sequence[str]
) -> Table | None:
    """A row for each source and a column for each metric, leaving out those that would be empty."""
    present = [source for source in order if figures.get(source.name, {}).keys() & {*metrics}]
    columns = [name for name in metrics if any(name in figures[each.name] for each in present)]
    rows = [Row(source.label, [], source.style) for source in present]
    for name in columns:
        metric, values = METRICS[name], [figures[source.name].get(name) for source in present]
        rivals = [
            value
            for source, value in zip(present, values, strict=True)
            if source.name != TRUTH and isinstance(value, float)
        ]
        best = max(rivals, key=lambda value: value * metric.better, default=None)
        for row, value in zip(rows, values, strict=True):
            wins = bool(metric.better) and len(set(rivals)) > 1 and value == best
            row.cells.append(Cell(metric.text(value), wins))
    terms = [METRICS[name] for name in columns]
    return Table(title, [term.label for term in terms], rows, terms) if rows else None
