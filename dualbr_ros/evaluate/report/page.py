"""Putting the report together."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from dualbr_ros.evaluate.album import WORST_PAIRS, Shot
from dualbr_ros.evaluate.report import names, plots, tables
from dualbr_ros.evaluate.report.names import METRICS, sources
from dualbr_ros.evaluate.scene import SceneResult
from dualbr_ros.evaluate.scoring import BLURRED
from dualbr_ros.evaluate.summary import summarise

PAGE = "report.html"
METRICS_FILE = "metrics.json"
MAX_PICTURED_RECORDINGS = 12  # the worst ones get a clip, stills and a plot
MAX_CARDS = 4


class Card(NamedTuple):
    """A headline figure."""

    value: str
    label: str
    detail: str


def write_report(
    folder: Path,
    scenes: Sequence[SceneResult],
    *,
    page: str = PAGE,
    title: str | None = None,
    descriptions: Mapping[str, str] | None = None,
    facts: Mapping[str, str] | None = None,
    floor_plan: str = "",
) -> dict[str, Any]:
    """Write the page and `metrics.json` into a folder, and return the latter's content.

    `descriptions` says by name what each method was run with. `floor_plan` is a picture's URI.
    """
    summary = summarise(scenes)
    (folder / METRICS_FILE).write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pictured = tables.worst_first(summary)[:MAX_PICTURED_RECORDINGS]
    films = (scene.uniform.film for scene in scenes if scene.uniform)
    html = environment.get_template("page.html.j2").render(
        title=title or (f"{len(scenes)} recordings" if scenes[1:] else Path(scenes[0].name).name),
        descriptions=descriptions or {},
        facts=facts or {},
        floor_plan=floor_plan,
        summary=summary,
        cards={
            source: _cards(summary, source.name)
            for source in sources(summary)
            if source.name in summary["methods"]
        },
        film=next(filter(None, films), None),
        viewer=_viewer(summary, scenes, sorted(pictured)) | {"of_evaluate": page == PAGE},
        timelines=_timelines(summary, scenes, pictured),
        names=names,
        tables=tables,
        plots=plots,
    )
    (folder / page).write_text(html, encoding="utf-8", errors="replace")
    return summary


def _cards(summary: dict[str, Any], method: str) -> list[Card]:
    """What a method gains over the blurred input. Each figure comes with its yardstick."""
    ours, blurred = (summary["results"][name] for name in (method, BLURRED))
    cards = []
    if "psnr" in ours:
        detail = f"PSNR, from {blurred['psnr']:.1f} to {ours['psnr']:.1f} dB"
        gain = f"{ours['psnr'] - blurred['psnr']:+.1f} dB"
        cards.append(Card(gain, "Likeness to the truth", detail))
    for name in ("sharpness" if "sharpness" in ours else "sharpness_gain", "tracks", "seconds"):
        if name in ours:
            metric = METRICS[name]
            before = f"{metric.text(blurred[name])} in the blurred input" if name in blurred else ""
            cards.append(Card(metric.text(ours[name]), metric.label, before or metric.meaning))
    return cards[:MAX_CARDS]


def _timelines(
    summary: dict[str, Any], scenes: Sequence[SceneResult], places: Sequence[int]
) -> list[plots.Plot]:
    """Several figures through one recording, or one figure through each of several."""
    timelines = []
    for place in places:
        metrics = ("psnr", "tracks", "reblur_error")
        found = [
            p for metric in metrics if (p := plots.by_pair(summary, scenes[place], place, metric))
        ]
        timelines += found[:1] if scenes[1:] else found
    return timelines


def _viewer(
    summary: dict[str, Any], scenes: Sequence[SceneResult], places: Sequence[int]
) -> dict[str, Any]:
    """What viewer.js shows. A reel is a list of shots, whose pictures are numbers in `images`."""
    images: dict[str, int] = {}

    def number(uri: str) -> int:
        return images.setdefault(uri, len(images))

    def numbered(shot: Shot) -> dict[str, Any]:
        pictures = {name: list(map(number, own)) for name, own in shot.pictures.items()}
        maps = {name: number(uri) for name, uri in shot.maps.items()}
        return asdict(shot) | {"pictures": pictures, "maps": maps}

    def reel(kind: str, place: int, shots: Sequence[Shot]) -> dict[str, Any]:
        return {"kind": kind, "recording": place, "shots": list(map(numbered, shots))}

    bad = [(place, shot) for place, scene in enumerate(scenes) for shot in scene.album.worst]
    bad.sort(key=lambda each: each[1].badness, reverse=True)
    reels = [
        reel(kind, place, shots)
        for place in places
        for kind, shots in (
            ("clip", scenes[place].album.clip),
            ("stills", scenes[place].album.stills),
        )
        if shots
    ]
    reels += [reel("worst", place, [shot]) for place, shot in bad[:WORST_PAIRS]]
    return {
        "sources": [source._asdict() for source in sources(summary)],
        "methods": summary["methods"],
        "frames": len(bad[0][1].frames),
        "recordings": [
            {"name": it.name, "pairs": it.pairs, "every": it.every, "paths": it.tasks.paths()}
            for it in scenes
        ],
        "reels": reels,
        "images": list(images),
    }
