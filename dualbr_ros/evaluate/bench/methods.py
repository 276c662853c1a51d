"""Quality, time and memory of each method on the same simulated pairs, each in a new process."""

import multiprocessing
import re
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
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
from dualbr_ros.reconstruct.devices import limit_threads
from dualbr_ros.reconstruct.network.weights import save_untrained
from dualbr_ros.reconstruct.physics.cuda_graph import RECURS
from dualbr_ros.reconstruct.reconstructor import Reconstructor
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
    if (device := torch.device(setup.device)).index is not None:
        torch.cuda.set_device(device)  # the one that the stopwatch waits for
    seeds, pairs = (1, 1) if method == UNTRAINED else (setup.seeds, setup.pairs)
    samples: dict[str, list[float]] = defaultdict(list)
    for seed in range(seeds):
        for index, rs, step in _steps(method, setup, rig, folder, seed, pairs):
            start_s = time.perf_counter()
            frames = step()
            samples["seconds"].append(time.perf_counter() - start_s)
            samples["yardstick"] += [yardstick_s(rs) for _ in range(3)]
            if method != UNTRAINED:
                truth = np.load(folder / f"{seed}-{index}-truth.npy")
                samples["psnr"] += map(psnr, frames, truth)
                samples["ssim"].append(ssim(frames[FRAMES // 2], truth[FRAMES // 2]))
    means = {name: statistics.fmean(values) for name, values in samples.items()}
    on_gpu = device.type == "cuda" and method not in BASELINES
    return {
        "psnr": means.get("psnr"),
        "ssim": means.get("ssim"),
        "ms_per_pair": 1e3 * means["seconds"],
        "yardsticks": means["seconds"] / statistics.median(samples["yardstick"]),
        "peak_memory_mb": _peak_resident_bytes() / 1e6,
        "peak_gpu_memory_mb": torch.cuda.max_memory_allocated(device) / 1e6 if on_gpu else None,
        "stages_ms": _stages_ms(method, setup, rig, folder) if method.startswith("physics") else {},
    }


def _stages_ms(method: str, setup: Setup, rig: Rig, folder: Path) -> dict[str, float]:
    """From a pass of its own, as a stopwatch makes a GPU wait after each stage."""
    stages: dict[str, float] = defaultdict(float)
    for _, _, step in _steps(method, setup, rig, folder, 0, setup.pairs):
        with stopwatch() as own:
            step()
        for stage, seconds in own.items():
            stages[stage] += 1e3 * seconds / setup.pairs
    return dict(stages)


def _steps(
    method: str, setup: Setup, rig: Rig, folder: Path, seed: int, pairs: int
) -> Iterator[tuple[int, np.ndarray, Callable[[], np.ndarray]]]:
    """Each measured pair's number and RS image, and a call that makes its frames."""
    reconstruct = _make(method, rig, setup, folder)
    if setup.device.startswith("cuda") and method.startswith("physics"):
        for index in [*range(pairs + 1)] * RECURS:  # so that no CUDA graph is captured while timed
            gs, rs = np.load(folder / f"{seed}-{index}-views.npy")
            reconstruct(gs, rs, index * rig.period_ns)
    for index in range(pairs + 1):
        gs, rs = np.load(folder / f"{seed}-{index}-views.npy")
        step = partial(reconstruct, gs, rs, index * rig.period_ns)
        if index:
            yield index, rs, step
        else:
            step()


def _make(name: str, rig: Rig, setup: Setup, folder: Path) -> Frames:
    if name in BASELINES:
        return BASELINES[name](rig, FRAMES)
    method, _, variant = name.partition(":")
    weights = folder / "full.safetensors" if name == UNTRAINED else None
    preset = variant if method == "physics" else "quality"
    reconstruct = Reconstructor(rig, method, preset, FRAMES, setup.device, weights)
    if method == "physics":  # a second pair compiles what the first did not
        reconstruct.warm_up((*setup.size[::-1], 3))
    return lambda gs, rs, stamp_ns: reconstruct(gs, rs, stamp_ns).frames


def _peak_resident_bytes() -> int:
    """Not `getrusage`, whose peak starts at that of the parent process."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
