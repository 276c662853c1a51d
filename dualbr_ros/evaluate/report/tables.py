"""The summary as tables, for the page and for the terminal."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from dualbr_ros.evaluate.means import Figures
from dualbr_ros.evaluate.report.names import METRICS, NOT_MEASURED, Metric, finding_text, sources
from dualbr_ros.evaluate.scoring import BLURRED, RS, TRUTH
from dualbr_ros.evaluate.uniform import BETWEEN, EXPOSURE
from dualbr_ros.evaluate.verdict import BAD, DOUBTFUL, GOOD

HEADLINE = ("psnr", "ssim", "tof", "lpips", "tlp")  # also at the top of metrics.json
WITH_TRUTH = ("psnr", "unmatched_psnr", "sharpness", *HEADLINE[1:])
WITHOUT_TRUTH = ("reblur_error", "confidence", "sharpness_gain", "tracks", "seconds")
UNIFORM = ("psnr", "sharpness", "ssim", "sharpness_gain")
TASKS = ("tracked", "ate", "coverage", "abs_rel", "iou")
PARTS = {EXPOSURE: "Inside an exposure", BETWEEN: "Between exposures"}
STREAMS = {"gs": "GS", "rs": "RS", "truth": "Truth"}


class Table(NamedTuple):
    """Rows of text under headings. The first column labels the rows."""

    headings: list[str]
    rows: list[list[str]]
    styles: Sequence[str] = ()  # each row's CSS class, for its colour
    best: Sequence[tuple[int, int]] = ()  # the row and column of each cell that wins
    terms: Sequence[Metric] = ()  # the columns' metrics, to be explained

    def __str__(self) -> str:
        """Return it as aligned text, which is Markdown unless a heading has two lines."""
        upper, _, lower = zip(*(each.rpartition("\n") for each in self.headings), strict=True)
        lines = [*[upper] * any(upper), lower, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(-len(self.rows), ["-" * width for width in widths])
        return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def by_section(summary: Figures) -> dict[str, list[Table]]:
    """Return the tables that have a row for each source, by the page's section."""
    results, even = summary["results"], summary.get("uniform", {})
    subsets = {
        count: {name: own.get("subsets", {}).get(count, {}) for name, own in results.items()}
        for count in sorted(results[BLURRED].get("subsets", ()))
    }
    parts = {f"{PARTS[it]}, at {even['rate_hz']:g} Hz": even[it] for it in PARTS if it in even}
    wanted: dict[str, list] = {
        "figures": [
            ("Against the truth", results, WITH_TRUTH),
            ("Without truth", results, WITHOUT_TRUTH),
        ],
        "uniform": [(title, own, UNIFORM) for title, own in parts.items()],
        "tasks": [("Perception", summary.get("tasks", {}), TASKS)],
        "subsets": [(f"×{count}", own, HEADLINE) for count, own in subsets.items()],
    }
    made = {name: [_by_source(summary, *each) for each in own] for name, own in wanted.items()}
    return {name: [table for table in own if table.rows] for name, own in made.items()}


def recordings(summary: Figures) -> Table:
    """Return each recording's main figures, worst first, and their mean with each counted alike."""
    methods = summary["methods"]
    shown = [source for source in sources(summary) if source.name != TRUTH]
    if summary["psnr"] is None:
        columns, others = [(it, "tracks") for it in shown if it.name != RS], ["reblur_error"]
    else:
        columns, others = [(it, "psnr") for it in shown], ["unmatched_psnr", "sharpness", "ssim"]
    columns += [(source, name) for source in shown if source.name in methods for name in others]
    ranked = [summary["recordings"][place] for place in worst_first(summary)]
    headings, rows = ["Recording", "Pairs explained"], []
    for it in ranked:
        explained = it["verdicts"][methods[0]]["explained_pairs"]
        rows.append([it["name"], f"{explained} of {it['pairs']}"])
    rows.append(["Mean", ""])
    for source, name in columns:
        values = [each["results"].get(source.name, {}).get(name) for each in ranked]
        if known := [value for value in values if value is not None]:
            headings.append(f"{source.short}\n{METRICS[name].label}")
            for row, value in zip(rows, [*values, fmean(known)], strict=True):
                row.append(METRICS[name].text(value))
    return Table(headings, rows)


def worst_first(summary: Figures) -> list[int]:
    """Return the recordings' places: failures, then by the first method's verdict and error."""

    def rank(place: int) -> tuple[bool, int, float, float]:
        recording, method = summary["recordings"][place], summary["methods"][0]
        own = recording["results"].get(method, {})
        level = [BAD, DOUBTFUL, GOOD].index(recording["verdicts"][method]["level"])
        error = own.get("psnr", math.inf), -own.get("reblur_error", 0)
        return not recording["failure"], level, *error

    return sorted(range(len(summary["recordings"])), key=rank)


def health(recording: Figures) -> Table:
    """Return each camera's rate and losses."""
    rows, read = [], recording["topics"] or recording["files"]
    for name, stream in recording["health"]["streams"].items():
        causes = "; ".join(f"{count}: {cause}" for cause, count in stream["unpaired"].items())
        rate = f"{stream['rate_hz']:.2f} Hz" if stream["rate_hz"] else NOT_MEASURED
        losses = [NOT_MEASURED] * 2 if name == TRUTH else [stream["missing"], causes or 0]
        counts = stream["images"], rate, stream["steps_back"], *losses
        rows.append([STREAMS[name], *([read[name]] if read else []), *map(str, counts)])
    where = ["Topic" if recording["topics"] else "File"] if read else []
    return Table(["Camera", *where, "Images", "Rate", "Steps back", "Missing", "Unpaired"], rows)


def as_text(summary: Figures) -> str:
    """Return the main tables for a terminal, and last the verdict, where the eye ends up."""
    sections = by_section(summary)
    blocks = [str(table) for name in ("figures", "uniform", "tasks") for table in sections[name]]
    if summary["recordings"][1:]:
        blocks.append(str(recordings(summary)))
    for method, verdict in summary["verdicts"].items():
        headline, *reasons = verdict["text"]
        reasons += [finding_text(summary, f) for f in summary["findings"] if f["method"] == method]
        name = f"{method}: " if summary["methods"][1:] else ""
        blocks.append("\n  ".join([name + headline, *reasons]))
    return "\n\n".join(blocks).encode(errors="replace").decode()  # a file's name may not be UTF-8


def _by_source(summary: Figures, title: str, figures: Figures, metrics: Sequence[str]) -> Table:
    """Return a row for each source and a column for each metric, but for the empty ones."""
    present = [it for it in sources(summary) if figures.get(it.name, {}).keys() & {*metrics}]
    columns = [name for name in metrics if any(name in figures[each.name] for each in present)]
    rows, best, terms = [[it.label] for it in present], [], [METRICS[name] for name in columns]
    for column, (name, metric) in enumerate(zip(columns, terms, strict=True), 1):
        merits = {}
        for row, source in enumerate(present):
            rows[row].append(metric.text(value := figures[source.name].get(name)))
            if source.name != TRUTH and isinstance(value, float):
                merits[row] = value * metric.better
        if len({*merits.values()}) > 1:
            best += [(row, column) for row in merits if merits[row] == max(merits.values())]
    headings = [title, *(term.label for term in terms)]
    return Table(headings, rows, [source.style for source in present], best, terms)
