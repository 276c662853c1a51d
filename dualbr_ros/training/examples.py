"""From a data set or the simulator to batches, which follow from the seed and the step alone."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.pipeline.torchrun import progress
from dualbr_ros.reconstruct.network import inputs
from dualbr_ros.reconstruct.network.config import NetworkConfig
from dualbr_ros.recordings.dataset import DatasetScene, find_scenes
from dualbr_ros.simulate import SCENARIOS, Simulator
from dualbr_ros.training.recipe import Recipe, Simulated

DIMMEST = 0.25  # the least gain that dimming applies: a room at dusk
FIRST_SEED = 1000  # the seeds below are left for measuring
PAIR_STRIDE = 11  # neighbouring pairs of a drive look much alike
VALIDATION_SCENES = 2
MAX_SIMULATED_BYTES = 8 << 30

# Gives (2 + N)×H×W×C uint8: the GS view, the RS view as its camera delivers it, and the truth.
Loader = Callable[[], np.ndarray]


class Data(NamedTuple):
    """Pairs that have been checked, but not yet read or rendered."""

    description: str  # for the weights' origin
    splits: Callable[[], tuple[list[Loader], list[Loader]]]  # to learn from, and to validate on


def data_set(root: Path, rig: Rig, frames: int) -> Data:
    """Return the `train/` and `test/` scenes of a data set. Images are read when needed."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    train, test = (_split(root, name, rig, frames) for name in ("train", "test"))
    return Data(f"{len(train):,} pairs of {root.resolve().name}", lambda: (train, test))


def simulated(plan: Simulated, rig: Rig, frames: int) -> Data:
    """Return pairs to render into memory. Validation has standard halls of its own."""
    rig.shutters(plan.size[1])  # refuses a height that the RS camera cannot read out in time
    halls, learnt = plan.scenes + VALIDATION_SCENES, plan.scenes * plan.pairs
    if halls * plan.pairs * (2 + frames) * plan.size[0] * plan.size[1] * 3 > MAX_SIMULATED_BYTES:
        raise InputError(
            f"the simulated pairs need more than {MAX_SIMULATED_BYTES >> 30} GiB: "
            "write them with dualbr simulate, and pass --data"
        )

    def render() -> tuple[list[Loader], list[Loader]]:
        pairs: list[Loader] = []
        for hall in progress(range(halls), "rendering", "hall"):
            scenario = SCENARIOS["standard"]
            if hall < plan.scenes:
                scenario = SCENARIOS[plan.scenarios[hall % len(plan.scenarios)]]
                speed = scenario.speed * plan.speeds[hall % len(plan.speeds)]
                scenario = replace(scenario, speed=speed)
            sim = Simulator(rig, scenario, size=plan.size, seed=FIRST_SEED + hall)
            for index in range(0, plan.pairs * PAIR_STRIDE, PAIR_STRIDE):
                images = np.stack([sim.gs(index), sim.rs(index), *sim.truth(index, frames)])
                pairs.append(images.view)
        return pairs[:learnt], pairs[learnt:]

    return Data(f"{learnt:,} simulated pairs", render)


def _split(root: Path, name: str, rig: Rig, frames: int) -> list[Loader]:
    scenes = [DatasetScene(folder, rig) for folder in find_scenes(root / name)]
    if not scenes:
        raise InputError(f"{root} has no {name} scenes: expected {name}/SCENE/GS/RGB/*.png")
    for scene in scenes:
        if scene.true_frames != frames:
            raise InputError(
                f"{scene.name} has {scene.true_frames} true frames a pair, "
                f"but the network yields {frames}"
            )
    return [partial(_read, scene, index) for scene in scenes for index in range(len(scene))]


def _read(scene: DatasetScene, index: int) -> np.ndarray:
    pair = scene.pair(index)
    images = pair.gs, pair.rs, *(true.image for true in pair.truth)
    return np.stack([np.atleast_3d(image) for image in images])


class Example(NamedTuple):
    """One pair with its truth."""

    images: Tensor  # (2 + N)×3×H×W: GS, RS and the true frames
    encoding: Tensor  # N×H×1


class Batch(NamedTuple):
    """The arguments of `Network`."""

    gs: Tensor
    rs: Tensor
    encoding: Tensor
    truth: Tensor

    @classmethod
    def of(cls, examples: Sequence[Example], device: torch.device) -> Batch:
        """Stack examples of one size."""
        sizes = sorted({"{1}×{0}".format(*example.images.shape[2:]) for example in examples})
        if len(sizes) > 1:
            raise InputError(f"pairs of {' and '.join(sizes)} cannot share a batch: use one size")
        images, encoding = (torch.stack(part).to(device) for part in zip(*examples, strict=True))
        return cls(images[:, 0], images[:, 1], encoding, images[:, 2:].flatten(1, 2))


class Examples:
    """The pairs of one split, as the network expects them."""

    def __init__(
        self, sources: list[Loader], recipe: Recipe, config: NetworkConfig, rig: Rig
    ) -> None:
        self._sources, self._recipe, self._config, self._rig = sources, recipe, config, rig

    def __len__(self) -> int:
        return len(self._sources)

    def whole(self, index: int) -> Example:
        """Return a pair with no crop, at the size where the network finds motion."""
        rig, pair = self._rig, torch.from_numpy(self._sources[index]())
        images = inputs.planes(rig, pair)
        images[1] = inputs.rs_planes(rig, pair[1].flip(1) if rig.rs.mirrored else pair[1])
        encoding = inputs.encode_rows(self._config, rig, images.shape[2])
        if (shrink := self._config.shrink(images.shape[2:])) > 1:
            return Example(F.avg_pool2d(images, shrink), F.avg_pool2d(encoding, (shrink, 1)))
        return Example(images, encoding)

    def draw(self, number: int) -> Example:
        """Return the example of this number. Each epoch takes every pair once, in a new order."""
        recipe = self._recipe
        epoch, place = divmod(number, len(self))
        order = np.random.default_rng([recipe.seed, epoch]).permutation(len(self))
        images, encoding = self.whole(order[place])
        random = np.random.default_rng([recipe.seed, epoch, 1 + place])
        starts = (random.integers(max(0, side - recipe.crop) + 1) for side in images.shape[2:])
        rows, columns = (slice(start, start + recipe.crop) for start in starts)
        images, encoding = images[:, :, rows, columns], encoding[:, rows]
        chosen = [name for name in recipe.augment if random.random() < 0.5]
        if "mirror" in chosen:
            images = images.flip(3)
        if "channel_reversal" in chosen:
            images = images.flip(1)
        if "time_reversal" in chosen:  # upside down as well, so that the scan still runs downwards
            images = torch.cat([images[:2], images[2:].flip(0)]).flip(2)
            encoding = -encoding.flip(0, 1)
        if "dimming" in chosen:
            images = images * random.uniform(DIMMEST, 1)
        return Example(images, encoding)

    def batches(self, steps: range, rank: int, ranks: int) -> Generator[list[Example], None, None]:
        """Yield one process's share of each step. Threads read the next meanwhile."""
        size = self._recipe.batch
        with ThreadPoolExecutor() as pool:
            ahead = None
            for step in steps:
                numbers = range(step * size + rank, (step + 1) * size, ranks)
                ready, ahead = ahead, pool.map(self.draw, numbers)
                if ready:
                    yield list(ready)
            if ahead:
                yield list(ahead)
