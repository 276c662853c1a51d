"""The content of `metrics.json`. The page and the terminal show nothing that is not in it."""

from collections.abc import Sequence
from typing import Any

from dualbr_ros.evaluate.scene import SceneResult
from dualbr_ros.evaluate.scoring import TRUTH
from dualbr_ros.evaluate.tally import Means
from dualbr_ros.evaluate.tasks import mean_figures
from dualbr_ros.evaluate.verdict import MOST, verdict
from dualbr_ros.recordings.health import Health, StreamHealth

VERSION = 1
UNAVAILABLE = "unavailable"
HEADLINE = ("psnr", "ssim", "tof", "lpips", "tlp")


def summarise(scenes: Sequence[SceneResult]) -> dict[str, Any]:
    """The means over all pairs, those of each recording, and on top those of the first method."""
    methods = next(scene.methods for scene in scenes if scene.methods)
    overall = _figures(scenes, methods)
    first = overall["results"][methods[0]]
    return {
        "version": VERSION,
        "methods": methods,
        **{name: first.get(name) for name in HEADLINE},
        **overall,
        "recordings": [_recording(scene, methods) for scene in scenes],
    }


def _figures(scenes: Sequence[SceneResult], methods: Sequence[str]) -> dict[str, Any]:
    counts = ("pairs", "scored_pairs", "pairs_with_truth")
    figures: dict[str, Any] = {
        name: sum(getattr(scene, name) for scene in scenes) for name in counts
    }
    figures |= {"results": {}} | Means(scene.means for scene in scenes).nested()
    if any(scene.lpips_unavailable for scene in scenes):
        for source, own in figures["results"].items():
            if source != TRUTH and "psnr" in own:
                own |= {"lpips": UNAVAILABLE, "tlp": UNAVAILABLE}
    if tasks := mean_figures([scene.tasks for scene in scenes]):
        figures["tasks"] = tasks
    if even := [scene.uniform for scene in scenes if scene.uniform]:
        figures["uniform"] = {
            "rate_hz": even[0].rate_hz,
            "frames": sum(each.frames for each in even),
            **Means(each.means for each in even).nested(),
        }
    evidence = [scene.evidence for scene in scenes]
    failures = sum(bool(scene.failure) for scene in scenes)
    figures["simulated"] = simulated = all(scene.simulated for scene in scenes)
    figures["verdicts"] = {
        method: verdict(
            method,
            figures["pairs"],
            evidence,
            figures["results"],
            failures=failures,
            simulated=simulated,
            suspects=[
                scene.views
                for scene in scenes
                if scene.evidence.explained[method] < MOST * scene.pairs and not scene.simulated
            ],
        )
        for method in methods
    }
    figures["findings"] = [
        {"recording": scene.name, **finding}
        for scene in scenes
        for finding in scene.evidence.findings.values()
    ]
    return figures


def _recording(scene: SceneResult, methods: Sequence[str]) -> dict[str, Any]:
    return {
        "name": scene.name,
        "topics": scene.topics,
        "files": scene.files,
        "failure": scene.failure,
        "warnings": scene.warnings,
        "health": _health(scene.health) if scene.health else None,
        **_figures([scene], methods),
    }


def _health(health: Health) -> dict[str, Any]:
    streams = {"gs": health.gs, "rs": health.rs, "truth": health.truth}
    return {
        "mean_skew_ms": health.mean_skew_ms,
        "largest_skew_ms": health.largest_skew_ms,
        "unreadable_pairs": health.unreadable_pairs,
        "streams": {name: _stream(stream) for name, stream in streams.items() if stream.images},
    }


def _stream(stream: StreamHealth) -> dict[str, Any]:
    names = "images", "rate_hz", "missing", "steps_back", "unpaired"
    return {name: getattr(stream, name) for name in names}
