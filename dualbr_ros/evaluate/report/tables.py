"""The summary as tables, for the page and for the terminal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dualbr_ros.evaluate.report.names import METRICS, NOT_MEASURED, Source, sources
from dualbr_ros.evaluate.scoring import BLURRED, RS, TRUTH
from dualbr_ros.evaluate.summary import HEADLINE

WITHOUT_TRUTH = ("reblur_error", "confidence", "sharpness_gain", "tracks", "seconds")
TASKS = ("tracked", "ate", "abs_rel", "coverage", "iou")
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


def main_tables(summary: dict[str, Any]) -> list[Table]:
    """What a user wants to see first."""
    tables = [quality(summary), blind(summary), tasks(summary)]
    return [table for table in tables if table]


def quality(summary: dict[str, Any]) -> Table | None:
    """The figures that need truth, over the whole sequence."""
    return _by_source("Against the truth", sources(summary), summary["results"], HEADLINE)


def blind(summary: dict[str, Any]) -> Table | None:
    """The figures that need none."""
    return _by_source("Without truth", sources(summary), summary["results"], WITHOUT_TRUTH)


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
    """Each recording's main figures, worst first."""
    methods, with_truth = summary["methods"], summary["psnr"] is not None
    shown = [source for source in sources(summary) if source.name != TRUTH]
    if with_truth:
        columns = [(source, "psnr") for source in shown]
        columns += [(source, "ssim") for source in shown if source.name in methods]
    else:
        columns = [(source, "tracks") for source in shown if source.name != RS]
        columns += [(source, "reblur_error") for source in shown if source.name in methods]
    columns = [
        (source, name) for source, name in columns if name in summary["results"][source.name]
    ]
    rows = []
    for each in worst_recordings_first(summary):
        results = each["results"]
        texts = [METRICS[m].text(results.get(source.name, {}).get(m)) for source, m in columns]
        rows.append(Row(each["name"], [Cell(text) for text in (str(each["pairs"]), *texts)]))
    titles = [f"{source.label}\n{METRICS[name].label}" for source, name in columns]
    return Table("Recording", ["Pairs", *titles], rows)


def worst_recordings_first(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """Those that failed, then by the first method's PSNR, then by its re-blur error."""

    def rank(recording: dict[str, Any]) -> tuple[bool, float, float]:
        own = recording["results"].get(summary["methods"][0], {})
        return not recording["failure"], own.get("psnr", float("inf")), -own.get("reblur_error", 0)

    return sorted(summary["recordings"], key=rank)


def health(recording: dict[str, Any]) -> Table:
    """Each camera's rate and losses."""
    rows = []
    for name, stream in recording["health"]["streams"].items():
        causes = "; ".join(f"{count}: {cause}" for cause, count in stream["unpaired"].items())
        paired = name != TRUTH
        texts = [
            *([recording["topics"][name]] if recording["topics"] else []),
            str(stream["images"]),
            f"{stream['rate_hz']:.2f} Hz" if stream["rate_hz"] else NOT_MEASURED,
            str(stream["missing"]) if paired else NOT_MEASURED,
            str(stream["steps_back"]),
            (causes or "0") if paired else NOT_MEASURED,
        ]
        rows.append(Row(STREAMS[name], [Cell(text) for text in texts]))
    columns = ["Images", "Rate", "Missing", "Steps back", "Unpaired"]
    return Table("Camera", ["Topic", *columns] if recording["topics"] else columns, rows)


def as_text(table: Table) -> str:
    """The table in aligned columns."""
    lines = [[table.title, *table.columns]]
    lines += [[row.label, *(cell.text for cell in row.cells)] for row in table.rows]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([label.ljust(first), *map(str.rjust, cells, widths)]) for label, *cells in lines
    )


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
    return Table(title, [METRICS[name].label for name in columns], rows) if rows else None
