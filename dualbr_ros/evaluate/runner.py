"""Running methods over a recording, and handing what they make to the evaluation."""

import csv
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TextIO

from dualbr_ros.errors import InputError
from dualbr_ros.evaluate.evaluation import Evaluation, Options, RecordingResult
from dualbr_ros.evaluate.means import Figures
from dualbr_ros.evaluate.metrics.blind import REBLUR_FRAMES
from dualbr_ros.evaluate.scoring import Output
from dualbr_ros.evaluate.sweeps import SWEEPS
from dualbr_ros.evaluate.verdict import shows_timing
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.pipeline.offline import fit_rig
from dualbr_ros.reconstruct.reconstructor import Reconstructor
from dualbr_ros.reconstruct.stream import Stream
from dualbr_ros.recordings.recording import Pair, Recording

FIGURES = (
    *("psnr", "ssim", "tof", "lpips", "tlp"),
    *("reblur_error", "confidence", "sharpness_gain", "tracks", "seconds"),
    *("sharpness", "explained"),
)
PAIRS_HEADER = ",".join(["recording", "pair", "stamp_ns", "source", *FIGURES]) + "\r\n"
FORMULA_STARTS = ("=", "+", "-", "@")
Methods = Mapping[str, Callable[[Rig], Reconstructor]]  # by name; the first leads the report


def evaluate_recording(
    recording: Recording, methods: Methods, options: Options, rows: TextIO, seed: int
) -> RecordingResult:
    """Evaluate a recording, and write its rows of `pairs.csv`. `seed` is that of the sweeps.

    One that fails says so in its result, so that the work on the others is not lost.
    """
    rig, evaluation, rate = fit_rig(recording), Evaluation(recording, options), options.output_rate
    faults = {
        (name, f"{level:g}"): sweep.degradation(level, rig, seed)
        for name, sweep in SWEEPS.items()
        for level in sweep.levels * (name in options.sweeps)
    }
    try:
        own = {name: make(rig) for name, make in methods.items()}
        streams = {name: Stream(each, rate) for name, each in own.items() if rate}
        misled = {(f, name): methods[name](faults[f].delayed(rig)) for f in faults for name in own}
        everyone = [*own.values(), *misled.values()]
        for method in everyone if recording.scan_is_guessed else ():
            method.doubt_rig()
        for number, pair in enumerate(recording.with_progress()):
            for method in everyone:
                for sample in pair.gyro if options.gyro else ():
                    method.add_gyro(*sample)
            timed = number > 0 or recording.expected_count == 1  # the first pair includes compiling
            outputs = [_solve(name, it, pair, timed, streams.get(name)) for name, it in own.items()]
            figures = evaluation.add(pair, outputs)
            _write_rows(rows, recording.name, number, pair.stamp_ns, figures)
            for (fault, name), method in misled.items():
                spoilt = replace(pair, rs=faults[fault](pair.rs, number))
                evaluation.add_swept(*fault, _solve(name, method, spoilt))
    except InputError as error:
        return evaluation.result(str(error).removeprefix(f"{recording.name}: "))
    return evaluation.result()


def _solve(
    name: str, method: Reconstructor, pair: Pair, timed: bool = False, stream: Stream | None = None
) -> Output:
    start_s = time.perf_counter()
    solution = method.estimate(pair.gs, pair.rs, pair.stamp_ns, **pair.timing)
    frames = solution.render(times_ns := solution.frame_times_ns(method.frames))
    seconds, too_few = time.perf_counter() - start_s, len(frames) < REBLUR_FRAMES
    return Output(
        name,
        frames,
        times_ns,
        solution.confidence,
        seconds if timed else None,
        solution.explained,
        solution.findings,
        shows_timing(solution),
        solution.render(solution.frame_times_ns(REBLUR_FRAMES)) if too_few else None,
        stream.add(solution) if stream else (),
        solution,
    )


def _write_rows(file: TextIO, recording: str, number: int, stamp_ns: int, figures: Figures) -> None:
    """Add a pair's rows to `pairs.csv`. A figure that was not measured is left empty."""
    # Quotes keep a name in one cell for spreadsheets that split at semicolons or tabs as well.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    for source, own in figures.items():
        cells = (round(own[name], 6) if name in own else "" for name in FIGURES)
        writer.writerow([_text(recording), number, stamp_ns, _text(source), *cells])


def _text(name: str) -> str:
    """Return a name as UTF-8 that no spreadsheet runs as a formula."""
    name = name.encode(errors="replace").decode()
    return "'" + name if name.lstrip().startswith(FORMULA_STARTS) else name
