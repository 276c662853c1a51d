"""Putting the report together."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from dualbr_ros.evaluate.album import WORST_PAIRS, Shot
from dualbr_ros.evaluate.report import plots, tables
from dualbr_ros.evaluate.report.names import METRICS, sources
from dualbr_ros.evaluate.scene import SceneResult
from dualbr_ros.evaluate.scoring import BLURRED
from dualbr_ros.evaluate.summary import summarise

PAGE = "report.html"
METRICS_FILE = "metrics.json"
MAX_PLOTTED_RECORDINGS = 12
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
    facts: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Write the page and `metrics.json` into a folder, and return the latter's content."""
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
    html = environment.get_template("page.html.j2").render(
        title=title or (f"{len(scenes)} recordings" if scenes[1:] else Path(scenes[0].name).name),
        facts=facts or {},
        summary=summary,
        cards=_cards(summary),
        viewer=_viewer(summary, scenes),
        timelines=_timelines(summary, scenes),
        tables=tables,
        plots=plots,
    )
    (folder / page).write_text(html, encoding="utf-8", errors="replace")
    return summary


def _cards(summary: dict[str, Any]) -> list[Card]:
    """What the first method gains over the blurred input."""
    ours, blurred = (summary["results"][name] for name in (summary["methods"][0], BLURRED))

    def card(name: str, label: str) -> Card:
        text = METRICS[name].text
        return Card(text(ours[name]), label, f"{text(blurred[name])} in the blurred input")

    cards = []
    if "psnr" in ours:
        detail = f"from {blurred['psnr']:.2f} to {ours['psnr']:.2f} dB"
        cards.append(Card(f"{ours['psnr'] - blurred['psnr']:+.1f} dB", "PSNR gained", detail))
    if "ssim" in ours:
        cards.append(card("ssim", "SSIM"))
    if "tracks" in ours:
        cards.append(card("tracks", "Features tracked"))
    for name, detail in (
        ("sharpness_gain", "edge contrast, over the blurred input"),
        ("seconds", "wall time, for all its frames"),
        ("reblur_error", "levels that the frames do not explain"),
    ):
        if name in ours:
            cards.append(Card(METRICS[name].text(ours[name]), METRICS[name].label, detail))
    return cards[:MAX_CARDS]


def _timelines(summary: dict[str, Any], scenes: Sequence[SceneResult]) -> list[plots.Plot]:
    """Several figures through one recording, or one figure through each of the worst."""
    order = [recording["name"] for recording in tables.worst_recordings_first(summary)]
    timelines = []
    for scene in sorted(scenes, key=lambda each: order.index(each.name))[:MAX_PLOTTED_RECORDINGS]:
        metrics = ("psnr", "tracks", "reblur_error")
        found = [plot for metric in metrics if (plot := plots.by_pair(summary, scene, metric))]
        timelines += found[:1] if scenes[1:] else found
    return timelines


def _viewer(summary: dict[str, Any], scenes: Sequence[SceneResult]) -> dict[str, Any]:
    """What viewer.js shows. A reel is a clip or one of the worst pairs, as numbers of shots."""
    shots: dict[tuple[int, int], Shot] = {}

    def reel(place: int, own: list[Shot]) -> dict[str, Any]:
        shots.update({(place, shot.pair): shot for shot in own})
        return {"scene": place, "shots": [list(shots).index((place, shot.pair)) for shot in own]}

    bad = [(place, shot) for place, scene in enumerate(scenes) for shot in scene.album.worst]
    bad.sort(key=lambda each: each[1].badness, reverse=True)
    return {
        "sources": [source._asdict() for source in sources(summary)],
        "methods": summary["methods"],
        "scenes": [{"name": scene.name, "paths": scene.tasks.paths()} for scene in scenes],
        "clips": [reel(i, scene.album.clip) for i, scene in enumerate(scenes) if scene.album.clip],
        "worst": [reel(place, [shot]) for place, shot in bad[:WORST_PAIRS]],
        "shots": [asdict(shot) for shot in shots.values()],
    }
