"""Writing `metrics.json`, which holds every mean that a report shows, and the page."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import jinja2

from dualbr_ros.evaluate.evaluation import Options, RecordingResult
from dualbr_ros.evaluate.means import Figures, Means
from dualbr_ros.evaluate.report import names, plots, tables
from dualbr_ros.evaluate.saved_frames import WORST_PAIRS, SavedPair
from dualbr_ros.evaluate.verdict import MOST, verdict

PAGE = "report.html"
METRICS_FILE, VERSION = "metrics.json", 1
MAX_PICTURED_RECORDINGS = 12  # the worst ones get a clip, stills and a plot


def write_report(
    page: Path,
    recordings: Sequence[RecordingResult],
    options: Options,
    facts: Sequence[tuple[str, str]] = (),
    title: str = "",
    floor_plan: str = "",
) -> Figures:
    """Write the page, and `metrics.json` beside it, and return the latter's content.

    `facts` are the names and values of what was run. `floor_plan` is a picture's URI.
    """
    summary = _summarise(recordings, options)
    page.with_name(METRICS_FILE).write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pictured = tables.worst_first(summary)[:MAX_PICTURED_RECORDINGS]
    name = f"{len(recordings)} recordings" if recordings[1:] else Path(recordings[0].name).name
    html = environment.get_template("page.html.j2").render(
        title=title or name,
        facts=facts,
        floor_plan=floor_plan,
        summary=summary,
        film=recordings[0].film,
        viewer=_viewer(summary, recordings, sorted(pictured)) | {"of_evaluate": page.name == PAGE},
        timelines=[it for place in pictured for it in plots.by_pair(summary, recordings, place)],
        names=names,
        tables=tables,
        plots=plots,
    )
    page.write_text(html, encoding="utf-8", errors="replace")
    return summary


def _summarise(recordings: Sequence[RecordingResult], options: Options) -> Figures:
    """Return `metrics.json`: the first method's means, then all, then each recording's."""
    methods = next(each.methods for each in recordings if each.methods)
    overall = _figures(recordings, methods, options)
    headline = {name: overall["results"][methods[0]].get(name) for name in tables.HEADLINE}
    singly = [{"name": it.name} | it.about | _figures([it], methods, options) for it in recordings]
    return {"version": VERSION, "methods": methods, **headline, **overall, "recordings": singly}


def _figures(
    recordings: Sequence[RecordingResult], methods: list[str], options: Options
) -> Figures:
    counts = "pairs", "scored_pairs", "pairs_with_truth", "uniform_frames"
    figures: Figures = {name: sum(each.counts[name] for each in recordings) for name in counts}
    frames = figures.pop("uniform_frames")
    figures |= {"results": {}} | Means(each.means for each in recordings).figures()
    if options.output_rate:
        figures.setdefault("uniform", {}).update(rate_hz=options.output_rate, frames=frames)
    for own in figures["results"].values():
        if "psnr" in own and "lpips" in options.metrics.names and not options.metrics.lpips:
            own |= {"lpips": "unavailable", "tlp": "unavailable"}
    figures["simulated"] = all(each.simulated for each in recordings)
    failed, figures["verdicts"] = any(each.about["failure"] for each in recordings), {}
    for method in methods:
        suspects = [
            each.inputs
            for each in recordings
            if each.checks.explained[method] < MOST * each.counts["pairs"] and not each.simulated
        ]
        checks = [each.checks for each in recordings]
        figures["verdicts"][method] = verdict(method, figures, checks, failed, suspects)
    figures["findings"] = [
        {"recording": each.name} | it for each in recordings for it in each.checks.findings.values()
    ]
    return figures


def _viewer(summary: Figures, recordings: Sequence[RecordingResult], places: list[int]) -> Figures:
    """Return viewer.js's data. A reel lists saved pairs, whose pictures are indices of `images`."""
    images: dict[str, int] = {}

    def number(uri: str) -> int:
        return images.setdefault(uri, len(images))

    def numbered(saved: SavedPair) -> Figures:
        pictures = {name: list(map(number, own)) for name, own in saved.pictures.items()}
        maps = {name: number(uri) for name, uri in saved.maps.items()}
        return asdict(saved) | {"pictures": pictures, "maps": maps}

    bad = [(place, saved) for place, each in enumerate(recordings) for saved in each.saved.worst]
    bad.sort(key=lambda each: each[1].badness, reverse=True)
    reels = [(it, n, getattr(recordings[n].saved, it)) for n in places for it in ("clip", "stills")]
    reels += [("worst", place, [saved]) for place, saved in bad[:WORST_PAIRS]]
    return {
        "sources": [source._asdict() for source in names.sources(summary)],
        "methods": summary["methods"],
        "frames": len(bad[0][1].frames),
        "recordings": [
            {"name": it.name, "pairs": it.counts["pairs"], "every": it.every, "paths": it.paths}
            for it in recordings
        ],
        "reels": [
            {"kind": kind, "recording": place, "savedPairs": list(map(numbered, pairs))}
            for kind, place, pairs in reels
            if pairs
        ],
        "images": list(images),
    }
