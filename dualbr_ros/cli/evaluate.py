"""`dualbr evaluate`: recordings in, a report out."""

import argparse
import logging
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from dualbr_ros.cli import options
from dualbr_ros.errors import InputError
from dualbr_ros.evaluate import workers
from dualbr_ros.evaluate.metrics.perceptual import load_lpips
from dualbr_ros.evaluate.report import METRICS_FILE, PAGE, as_text, pair_table, write_report
from dualbr_ros.evaluate.runner import Plan, evaluate_recording
from dualbr_ros.evaluate.scene import SceneResult
from dualbr_ros.evaluate.scoring import METRICS
from dualbr_ros.evaluate.simulated import SimulatedRecording
from dualbr_ros.evaluate.sweeps import SWEEPS
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.reconstructor import Reconstructor
from dualbr_ros.recordings.opening import needed
from dualbr_ros.recordings.recording import Recording
from dualbr_ros.simulate import Simulator

PAIRS_FILE = "pairs.csv"
BELOW_THRESHOLD = 1  # the exit status for --fail-under
MAX_COUNT = 1_000_000
SIMULATED = re.compile(r"sim:(?P<scenario>\w+)(?::(?P<seed>[0-9]{1,9}))?")

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_recordings(parser, truth=True, camera_info=True)
    options.add_rig(parser, options.OPTIONAL_RIG, required=False)
    options.add_output(parser, "DIR", f"a folder for {PAGE}, {METRICS_FILE} and {PAIRS_FILE}")
    options.add_reconstructor(parser, several=True)
    count = options.whole_number_between(1, MAX_COUNT)

    add = parser.add_argument_group("measuring").add_argument
    add("--every", type=count, default=1, metavar="N", help="score every N-th pair (default: 1)")
    add("--skip", action="append", default=[], choices=METRICS, help="save the time for a metric")
    add("--match-tone", action="store_true", help="forgive a truth camera's gain and response")
    add("--sweep", action="append", default=[], choices=[*SWEEPS, "all"], help="spoil the RS view")
    add("--tasks", action="store_true", help="run SLAM, depth and segmentation on every source")
    add("--no-gyro", action="store_true", help="leave out the recording's gyro samples")
    pair = options.whole_number_between(0, MAX_COUNT)
    add("--show", type=pair, metavar="PAIR", help="begin the report's clip and film with this pair")
    add(
        "--fail-under",
        type=options.number_between(0, 100),
        metavar="DB",
        help=f"exit with {BELOW_THRESHOLD} if a method's PSNR is lower",
    )

    add = parser.add_argument_group("for a RECORDING of the form sim:SCENARIO:SEED").add_argument
    add("--sim-pairs", type=count, default=20, metavar="N", help="default: 20")
    add("--sim-size", type=options.size, default=(640, 480), metavar="WxH", help="default: 640x480")


def run(args: argparse.Namespace) -> int:
    args.device = workers.own_device(args.device)
    plan, descriptions = _plan(args)
    work, count = partial(evaluate_recording, plan), len(plan.recordings)
    if workers.rank():
        workers.share_out(count, work, None)
        return 0
    with options.output_folder(args, *plan.recordings) as draft:
        with (draft / PAIRS_FILE).open("w", encoding="utf-8", newline="") as rows:
            pair_table.write_header(rows)
            scenes = workers.share_out(count, work, rows)
        if all(scene.failure for scene in scenes):
            _raise_failure(scenes)
        summary = write_report(draft, scenes, descriptions=descriptions, facts=_facts(args))
    print(as_text(summary), args.out / PAGE, sep="\n\n")
    _raise_failure(scenes)
    return 0 if args.fail_under is None else _judge(summary, args.fail_under)


def _plan(args: argparse.Namespace) -> tuple[Plan, dict[str, str]]:
    """Return the plan, checked before the long work starts, and each method's description."""
    rig = options.given_rig(args)
    recordings = _open(args, rig)
    with_truth = any(recording.has_truth for recording in recordings)
    if args.fail_under is not None and not with_truth:
        raise InputError("--fail-under needs true frames: give --truth or --truth-topic")
    methods = {name: _method(args, name) for name in args.method or ["physics"]}
    made = {name: make(recordings[0].rig) for name, make in methods.items()}
    metrics, lpips = [name for name in METRICS if name not in args.skip], None
    if "lpips" in metrics and with_truth:
        try:
            lpips = load_lpips(next(iter(made.values())).device)
        except InputError as error:
            log.warning("LPIPS and tLP are unavailable: %s", error)
    sweeps = list(SWEEPS) if "all" in args.sweep else args.sweep
    plan = Plan(
        recordings,
        methods,
        metrics=metrics,
        lpips=lpips,
        match_tone=args.match_tone,
        every=args.every,
        sweeps=sweeps,
        output_rate=args.output_rate,
        gyro=not args.no_gyro,
        show=args.show,
        tasks=args.tasks,
    )
    return plan, {name: each.description for name, each in made.items()}


def _open(args: argparse.Namespace, rig: Rig | None) -> list[Recording]:
    """The recordings in files, and then the simulated ones."""
    drives = {path: SIMULATED.fullmatch(str(path)) for path in args.paths}
    args.paths = [path for path in args.paths if not drives[path]]
    recordings = options.open_recordings(args, rig)
    for drive in filter(None, drives.values()):
        seed = int(drive["seed"] or 0)
        simulator = Simulator(
            needed(rig, drive[0]), drive["scenario"], size=args.sim_size, seed=seed
        )
        recordings.append(SimulatedRecording(drive[0], simulator, args.sim_pairs, args.frames))
    return recordings


def _method(args: argparse.Namespace, name: str) -> Callable[[Rig], Reconstructor]:
    """What makes a `Reconstructor` for METHOD, physics:PRESET or network:WEIGHTS."""
    method, _, detail = name.partition(":")
    changes: dict[str, Any] = {"method": method}
    if detail:
        changes["weights" if method == "network" else "preset"] = detail
    if method != "network" and "network" in (args.method or ()):
        changes["weights"] = ""  # --weights is meant for the other one
    if method == "network" and any(each.startswith("physics") for each in args.method):
        changes |= {"deconvolve": False, "colour_from_rs": False}  # and so are these
    return partial(options.make_reconstructor, args, **changes)


def _facts(args: argparse.Namespace) -> dict[str, str]:
    facts = {
        "Rig": args.rig or "from the bag",
        "Frames a pair": str(args.frames),
    }
    chosen = {
        "Tone": "matched to the truth before scoring" * args.match_tone,
        "Deconvolved": "yes" * args.deconvolve,
        "Gyro": "left out" * args.no_gyro,
    }
    return facts | {name: value for name, value in chosen.items() if value}


def _raise_failure(scenes: list[SceneResult]) -> None:
    if failed := [scene for scene in scenes if scene.failure]:
        others = f" (and {len(failed) - 1} more failed)" if failed[1:] else ""
        raise InputError(f"{failed[0].name}: {failed[0].failure}{others}")


def _judge(summary: dict[str, Any], least_db: float) -> int:
    if summary["psnr"] is None:
        raise InputError("--fail-under has no PSNR to judge: no true frame lies within an exposure")
    scores = {method: summary["results"][method]["psnr"] for method in summary["methods"]}
    below = {method: psnr for method, psnr in scores.items() if psnr < least_db}
    for method, psnr in below.items():
        log.error("%s has a PSNR of %.2f dB, which is under %g dB", method, psnr, least_db)
    return BELOW_THRESHOLD if below else 0
