"""Where pairs with their true frames come from: a data set's folders, or the simulator."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.recordings.dataset import DatasetScene, find_scenes
from dualbr_ros.simulate import SCENARIOS, Simulator
from dualbr_ros.training import processes
from dualbr_ros.training.recipe import Simulated

FIRST_SEED = 1000  # the seeds below are left for measuring
PAIR_STRIDE = 11  # neighbouring pairs of a drive look much alike
VALIDATION_SCENES = 2
MAX_SIMULATED_BYTES = 8 << 30

# Yields (2 + N)×H×W×C uint8: the GS view, the RS view as its camera delivers it, and the truth.
Source = Callable[[], np.ndarray]


class Sources(Protocol):
    """Pairs that have been checked, but not yet read or rendered."""

    description: str  # for the weights' origin

    def splits(self) -> tuple[list[Source], list[Source]]:
        """The pairs to learn from, and those to validate on."""


class DatasetSources:
    """The `train/` and `test/` scenes of a data set. Images are read when they are needed."""

    def __init__(self, root: Path, rig: Rig, frames: int) -> None:
        if not root.is_dir():
            raise InputError(f"{root}: no such folder")
        self._train, self._test = (_split(root, name, rig, frames) for name in ("train", "test"))
        self.description = f"{len(self._train):,} pairs of {root.resolve().name}"

    def splits(self) -> tuple[list[Source], list[Source]]:
        return self._train, self._test


class SimulatedSources:
    """Pairs rendered into memory. Validation has halls of its own, of the standard scenario."""

    def __init__(self, plan: Simulated, rig: Rig, frames: int) -> None:
        self._plan, self._rig, self._frames = plan, rig, frames
        rig.shutters(plan.size[1])  # refuses a height that the RS camera cannot read out in time
        images = (plan.scenes + VALIDATION_SCENES) * plan.pairs * (2 + frames)
        if images * plan.size[0] * plan.size[1] * 3 > MAX_SIMULATED_BYTES:
            raise InputError(
                f"the simulated pairs need more than {MAX_SIMULATED_BYTES >> 30} GiB: "
                "write them with dualbr simulate, and pass --data"
            )
        self.description = f"{plan.scenes * plan.pairs:,} simulated pairs"

    def splits(self) -> tuple[list[Source], list[Source]]:
        plan, pairs = self._plan, list[Source]()
        halls = plan.scenes + VALIDATION_SCENES
        with processes.progress("rendering", halls * plan.pairs, "pair") as progress:
            for simulator in map(self._simulator, range(halls)):
                for index in range(0, plan.pairs * PAIR_STRIDE, PAIR_STRIDE):
                    views = simulator.gs(index), simulator.rs(index)
                    pairs.append(np.stack([*views, *simulator.truth(index, self._frames)]).view)
                    progress.update()
        return pairs[: plan.scenes * plan.pairs], pairs[plan.scenes * plan.pairs :]

    def _simulator(self, hall: int) -> Simulator:
        plan, scenario = self._plan, SCENARIOS["standard"]
        if hall < plan.scenes:
            scenario = SCENARIOS[plan.scenarios[hall % len(plan.scenarios)]]
            scenario = replace(
                scenario, speed=scenario.speed * plan.speeds[hall % len(plan.speeds)]
            )
        return Simulator(self._rig, scenario, size=plan.size, seed=FIRST_SEED + hall)


def _split(root: Path, name: str, rig: Rig, frames: int) -> list[Source]:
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
