"""The benchmark's result as Markdown tables, which the manual takes as they are."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Columns = Mapping[str, tuple[str, str]]  # each figure's heading and format

OF_METHODS = {
    "psnr": ("PSNR, dB", ".2f"),
    "ssim": ("SSIM", ".3f"),
    "ms_per_pair": ("ms a pair", ".0f"),
    "yardsticks": ("Yardsticks", ".1f"),
    "peak_memory_mb": ("Peak memory, MB", ".0f"),
    "peak_gpu_memory_mb": ("GPU memory, MB", ".0f"),
    "stages": ("Stages, ms", ""),
}
OF_THE_GRAPH = {
    "delivered": ("Delivered", ".0%"),
    "rate_hz": ("Pairs a second", ".1f"),
    "latency_median_ms": ("Latency, ms", ".0f"),
    "latency_p99_ms": ("99th percentile, ms", ".0f"),
    "ms_per_pair": ("ms a pair", ".0f"),
    "over_bare": ("Over the bare method's", ".2f"),
    "answered": ("Companions answered", ""),
}
OF_RIVALS = {
    "seed": ("Scene", "d"),
    "speed": ("rad/s", "g"),
    "light": ("Light, e⁻/ms", "g"),
    "psnr": ("PSNR, dB", ".2f"),
    "found": ("Tags found", ".0%"),
    "corner_error_px": ("Corner error, px", ".2f"),
    "tracked": ("SLAM poses", ".0%"),
    "ate": ("SLAM ATE", ".1%"),
    "settings": ("Exposure for PSNR; for tags", ""),
}


def as_text(result: Mapping[str, Any]) -> str:
    """A table for each part that was run."""
    methods = [
        (name, own | {"stages": _listed(own["stages_ms"], ".1f")})
        for name, own in result["methods"].items()
    ]
    live = [
        (name, own | {"answered": _listed(own.get("companions", {}), ".0%")})
        for name, own in (result["live"] or {}).get("runs", {}).items()
    ]
    rivals = [(row["contender"], row | {"settings": _settings(row)}) for row in result["rivals"]]
    parts = (
        ("Method", OF_METHODS, methods),
        ("Live", OF_THE_GRAPH, live),
        ("Contender", OF_RIVALS, rivals),
    )
    return "\n\n".join(_table(title, columns, rows) for title, columns, rows in parts if rows)


def _listed(figures: Mapping[str, float], form: str) -> str:
    return ", ".join(f"{name} {value:{form}}" for name, value in figures.items())


def _settings(row: Mapping[str, Any]) -> str:
    both: Iterable[Mapping[str, Any]] = row["psnr_setting"], row["tags_setting"]
    return "; ".join(f"{s['exposure_ms']:g} ms" + " deconvolved" * s["deconvolve"] for s in both)


def _table(title: str, columns: Columns, rows: Sequence[tuple[str, Mapping[str, Any]]]) -> str:
    """A column that would be empty is left out."""
    filled = [key for key in columns if any(own.get(key) not in (None, "") for _, own in rows)]
    lines = [[title, *(columns[key][0] for key in filled)]]
    for name, own in rows:
        cells = ("" if own.get(key) is None else f"{own[key]:{columns[key][1]}}" for key in filled)
        lines.append([name, *cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
