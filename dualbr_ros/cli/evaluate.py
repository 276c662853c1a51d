"""`dualbr evaluate`: recordings in, a report out."""

import argparse
import logging
import re
from dataclasses import replace
from functools import partial
from typing import Any, TextIO

import torch

from dualbr_ros.cli import options
from dualbr_ros.errors import InputError
from dualbr_ros.evaluate.evaluation import Options, RecordingResult
from dualbr_ros.evaluate.means import Figures
from dualbr_ros.evaluate.metrics.image import load_lpips
from dualbr_ros.evaluate.metrics.reference import OPTIONAL, Metrics
from dualbr_ros.evaluate.report.page import MAX_PICTURED_RECORDINGS, PAGE, write_report
from dualbr_ros.evaluate.report.tables import as_text
from dualbr_ros.evaluate.runner import PAIRS_HEADER, evaluate_recording
from dualbr_ros.evaluate.simulated import SimulatedRecording
from dualbr_ros.evaluate.sweeps import SWEEPS
from dualbr_ros.pipeline import torchrun
from dualbr_ros.reconstruct.reconstructor import Reconstructor
from dualbr_ros.recordings.opening import needed
from dualbr_ros.recordings.recording import Recording
from dualbr_ros.simulate import Simulator

BELOW_THRESHOLD = 1  # the exit status for --fail-under
SIMULATED = re.compile(r"sim:(?P<scenario>\w+)(?::(?P<seed>[0-9]{1,9}))?")

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_recordings(parser, truth=True)
    options.add_rig(parser, options.OPTIONAL_RIG, required=False)
    options.add_output(parser, "DIR", f"a folder for {PAGE}, metrics.json and pairs.csv")
    options.add_reconstructor(parser, several=True)
    count, pair = (options.whole_number_between(least, options.MAX_COUNT) for least in (1, 0))

    add = parser.add_argument_group("measuring").add_argument
    add("--every", type=count, default=1, metavar="N", help="score every N-th pair (default: 1)")
    add("--skip", action="append", default=[], choices=OPTIONAL, help="save a metric's time")
    add("--match-tone", action="store_true", help="forgive a truth camera's gain and response")
    add("--sweep", action="append", default=[], choices=[*SWEEPS, "all"], help="spoil the RS view")
    add("--tasks", action="store_true", help="run SLAM, depth and segmentation on every source")
    add("--no-gyro", action="store_true", help="leave out the recording's gyro samples")
    add("--show", type=pair, metavar="PAIR", help="begin the report's clip and film with this pair")
    failing = f"exit with {BELOW_THRESHOLD} if a method's PSNR is lower"
    add("--fail-under", type=options.number_between(0, 100), metavar="DB", help=failing)

    add = parser.add_argument_group("for a RECORDING of the form sim:SCENARIO:SEED").add_argument
    add("--sim-pairs", type=count, default=20, metavar="N", help="default: 20")
    add("--sim-size", type=options.size, default=(640, 480), metavar="WxH", help="default: 640x480")


def run(args: argparse.Namespace) -> int:
    args.device, recordings = torchrun.own_device(args.device), _open(args)
    with_truth = any(recording.has_truth for recording in recordings)
    if args.fail_under is not None and not with_truth:
        raise InputError("--fail-under needs true frames: give --truth or --truth-topic")
    methods = {name: _method(args, name) for name in args.method or ["physics"]}
    made = {name: make(recordings[0].rig) for name, make in methods.items()}  # may refuse, early
    metrics = _metrics(args, next(iter(made.values())).device, with_truth)
    picture_bytes = Options.picture_bytes / min(len(recordings), MAX_PICTURED_RECORDINGS)
    chosen = Options(metrics, args.every, args.output_rate, args.tasks, args.show, picture_bytes)
    sweeps = SWEEPS if "all" in args.sweep else args.sweep
    chosen = replace(chosen, sweeps=sweeps, gyro=not args.no_gyro)
    facts = [("Method" if len(made) == 1 else name, it.description) for name, it in made.items()]

    def work(place: int, rows: TextIO) -> RecordingResult:
        own = replace(chosen, film_pairs=0) if place else chosen
        return evaluate_recording(recordings[place], methods, own, rows, seed=place)

    with torchrun.joined():
        if torchrun.place()[0]:
            torchrun.share_out(len(recordings), work, None)
            return 0
        with options.output_folder(args, *recordings) as draft:
            with (draft / "pairs.csv").open("w", encoding="utf-8", newline="") as rows:
                rows.write(PAIRS_HEADER)
                results = torchrun.share_out(len(recordings), work, rows)
            if all(each.about["failure"] for each in results):
                _raise_failure(results)
            summary = write_report(draft / PAGE, results, chosen, facts + _facts(args))
    print(as_text(summary), args.out / PAGE, sep="\n\n")
    _raise_failure(results)
    return 0 if args.fail_under is None else _judge(summary, args.fail_under)


def _open(args: argparse.Namespace) -> list[Recording]:
    """Return the recordings in files, and then the simulated ones."""
    rig, drives = options.given_rig(args), {it: SIMULATED.fullmatch(str(it)) for it in args.paths}
    args.paths = [path for path in args.paths if not drives[path]]
    recordings = options.open_recordings(args, rig)
    for drive in filter(None, drives.values()):
        name, scenario, seed = drive[0], drive["scenario"], int(drive["seed"] or 0)
        simulator = Simulator(needed(rig, name), scenario, size=args.sim_size, seed=seed)
        recordings.append(SimulatedRecording(name, simulator, args.sim_pairs, args.frames))
    return recordings


def _method(args: argparse.Namespace, name: str) -> partial:
    """Return what makes a rig's `Reconstructor` for METHOD, physics:PRESET or network:WEIGHTS."""
    method, _, detail = name.partition(":")
    changes: dict[str, Any] = {"method": method}
    if detail:
        changes["weights" if method == "network" else "preset"] = detail
    if method != "network" and "network" in (args.method or ()):
        changes["weights"] = ""  # --weights is meant for the other one
    if method == "network" and any(each.startswith("physics") for each in args.method):
        changes |= {"deconvolve": False, "colour_from_rs": False}  # and so are these
    return partial(Reconstructor.of, settings=options.reconstruct_settings(args, **changes))


def _metrics(args: argparse.Namespace, device: torch.device, with_truth: bool) -> Metrics:
    names, lpips = [name for name in OPTIONAL if name not in args.skip], None
    try:
        lpips = load_lpips(device) if "lpips" in names and with_truth else None
    except InputError as error:
        log.warning("LPIPS and tLP are unavailable: %s", error)
    return Metrics(names, lpips, args.match_tone)


def _facts(args: argparse.Namespace) -> list[tuple[str, str]]:
    facts = {
        "Rig": args.rig or "from the bag",
        "Frames a pair": str(args.frames),
        "Tone": "matched to the truth before scoring" * args.match_tone,
        "Deconvolved": "yes" * args.deconvolve,
        "Gyro": "left out" * args.no_gyro,
    }
    return [(name, value) for name, value in facts.items() if value]


def _raise_failure(results: list[RecordingResult]) -> None:
    if failed := [each for each in results if each.about["failure"]]:
        others = f" (and {len(failed) - 1} more failed)" if failed[1:] else ""
        raise InputError(f"{failed[0].name}: {failed[0].about['failure']}{others}")


def _judge(summary: Figures, least_db: float) -> int:
    if summary["psnr"] is None:
        raise InputError("--fail-under has no PSNR to judge: no true frame lies within an exposure")
    scores = {method: summary["results"][method]["psnr"] for method in summary["methods"]}
    below = {method: psnr for method, psnr in scores.items() if psnr < least_db}
    for method, psnr in below.items():
        log.error("%s has a PSNR of %.2f dB, which is under %g dB", method, psnr, least_db)
    return BELOW_THRESHOLD if below else 0
