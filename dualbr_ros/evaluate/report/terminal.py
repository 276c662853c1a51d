"""The summary for a terminal: the main tables, and last the verdict, where the eye ends up."""

from typing import Any

from dualbr_ros.evaluate.report import tables
from dualbr_ros.evaluate.report.names import finding_text


def as_text(summary: dict[str, Any]) -> str:
    shown = [tables.quality(summary), tables.blind(summary), *tables.uniform(summary)]
    shown += [
        tables.tasks(summary),
        tables.recordings(summary) if summary["recordings"][1:] else None,
    ]
    blocks = [_aligned(table) for table in shown if table]
    for method, verdict in summary["verdicts"].items():
        headline, *reasons = verdict["text"]
        reasons += [finding_text(summary, f) for f in summary["findings"] if f["method"] == method]
        name = f"{method}: " if summary["methods"][1:] else ""
        blocks.append("\n  ".join([name + headline, *reasons]))
    return "\n\n".join(blocks).encode(errors="replace").decode()  # a file's name may not be UTF-8


def _aligned(table: tables.Table) -> str:
    headings = [heading.rpartition("\n") for heading in [table.title, *table.columns]]
    lines = [[upper for upper, _, _ in headings], [lower for _, _, lower in headings]]
    lines += [[row.label, *(cell.text for cell in row.cells)] for row in table.rows]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([label.ljust(first), *map(str.rjust, cells, widths)])
        for label, *cells in lines
        if label or any(cells)
    )
