"""Quality, time and memory of each method on the same simulated pairs, each in a new process."""

import multiprocessing
import re
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from tqdm import tqdm

from dualbr_ros.evaluate.bench.baselines import Blurred, FlowCorrection
from dualbr_ros.evaluate.metrics.image import psnr, ssim
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.perception.flow import grid
from dualbr_ros.reconstruct.network.weights import save_untrained
from dualbr_ros.reconstruct.reconstructor import Reconstructor, limit_threads
from dualbr_ros.reconstruct.stopwatch import stopwatch
from dualbr_ros.simulate import Simulator

Frames = Callable[[np.ndarray, np.ndarray, int], np.ndarray]

FRAMES = 9
BASELINES: dict[str, Callable[[Rig, int], Frames]] = {"blurred": Blurred, "dis": FlowCorrection}
UNTRAINED = "network:full"  # random weights cost what real ones do, but have no quality to measure
METHODS = (*BASELINES, "physics:realtime", "physics:quality", "network:tiny", UNTRAINED)


@dataclass(frozen=True)
class Setup:
    """Each scene has one pair more than `pairs`: the first warms up, and is not measured."""

    rig: Rig
    scenario: str
    size: tuple[int, int]
    seeds: int
    pairs: int
    device: str
    threads: int


def run_benchmark(setup: Setup, methods: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each method's figures."""
    with tempfile.TemporaryDirectory(prefix="dualbr-bench-") as name:
        folder, results = Path(name), {}
        rig = _render(setup, folder)
        for method in tqdm(methods, "measuring", leave=False, unit="method", disable=None):
            if method == UNTRAINED:
                save_untrained(folder / "full.safetensors", "full")
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                results[method] = process.submit(_measure, method, setup, rig, folder).result()
    return results


def yardstick_s(image: np.ndarray) -> float:
    """The time for nine bilinear `cv2.remap` calls: about the price of only drawing the frames."""
    columns, rows = cv2.split(grid(image.shape) + np.float32(0.4))
    start_s = time.perf_counter()
    for _ in range(FRAMES):
        cv2.remap(image, columns, rows, cv2.INTER_LINEAR)
    return time.perf_counter() - start_s


def _render(setup: Setup, folder: Path) -> Rig:
    """Store the pairs, and return the rig as the scenario has it."""
    total = setup.seeds * (setup.pairs + 1)
    with tqdm(desc="rendering", total=total, leave=False, unit="pair", disable=None) as progress:
        for seed in range(setup.seeds):
            sim = Simulator(setup.rig, setup.scenario, size=setup.size, seed=seed)
            for index in range(setup.pairs + 1):
                np.save(folder / f"{seed}-{index}-views.npy", [sim.gs(index), sim.rs(index)])
                if index:
                    np.save(folder / f"{seed}-{index}-truth.npy", sim.truth(index, FRAMES))
                progress.update()
    return sim.rig


def _measure(method: str, setup: Setup, rig: Rig, folder: Path) -> dict[str, Any]:
    limit_threads(setup.threads)
    seeds, pairs = (1, 1) if method == UNTRAINED else (setup.seeds, setup.pairs)
    samples: dict[str, list[float]] = defaultdict(list)
    stages: dict[str, float] = defaultdict(float)
    for seed in range(seeds):
        reconstruct = _make(method, rig, setup.device, folder)
        for index in range(pairs + 1):
            gs, rs = np.load(folder / f"{seed}-{index}-views.npy")
            with stopwatch() as own:
                start_s = time.perf_counter()
                frames = reconstruct(gs, rs, index * rig.period_ns)
                seconds = time.perf_counter() - start_s
            if not index:
                continue
            samples["seconds"].append(seconds)
            samples["yardstick"] += [yardstick_s(rs) for _ in range(3)]
            for stage, stage_s in own.items():
                stages[stage] += 1e3 * stage_s / (seeds * pairs)
            if method != UNTRAINED:
                truth = np.load(folder / f"{seed}-{index}-truth.npy")
                samples["psnr"] += map(psnr, frames, truth)
                samples["ssim"].append(ssim(frames[FRAMES // 2], truth[FRAMES // 2]))
    means = {name: statistics.fmean(values) for name, values in samples.items()}
    return {
        "psnr": means.get("psnr"),
        "ssim": means.get("ssim"),
        "ms_per_pair": 1e3 * means["seconds"],
        "yardsticks": means["seconds"] / statistics.median(samples["yardstick"]),
        "stages_ms": dict(stages),
        "peak_memory_mb": _peak_resident_bytes() / 1e6,
        "peak_gpu_memory_mb": (
            torch.cuda.max_memory_allocated() / 1e6 if torch.cuda.is_initialized() else None
        ),
    }


def _make(name: str, rig: Rig, device: str, folder: Path) -> Frames:
    if name in BASELINES:
        return BASELINES[name](rig, FRAMES)
    method, _, variant = name.partition(":")
    weights = folder / "full.safetensors" if name == UNTRAINED else None
    preset = variant if method == "physics" else "quality"
    reconstruct = Reconstructor(rig, method, preset, FRAMES, device, weights)
    return lambda gs, rs, stamp_ns: reconstruct(gs, rs, stamp_ns).frames


def _peak_resident_bytes() -> int:
    """Not `getrusage`, whose peak starts at that of the parent process."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
