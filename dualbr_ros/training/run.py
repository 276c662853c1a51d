"""The folder of a training run: its checkpoint, its weights and its TensorBoard curves."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import ValidationError
from safetensors import SafetensorError
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from dualbr_ros.errors import InputError
from dualbr_ros.files import Settings
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.output import files_in
from dualbr_ros.reconstruct.network.model import Network
from dualbr_ros.reconstruct.network.weights import read_tensors, save_weights, write_tensors
from dualbr_ros.training.losses import Losses
from dualbr_ros.training.recipe import Recipe

CHECKPOINT, CURVES = "checkpoint.state", "curves"
LAST, BEST = "last.safetensors", "best.safetensors"


class Plan(Settings):
    """Everything that decides what a run learns. A run resumes only with the plan it began with."""

    recipe: Recipe
    rig: Rig
    data: str
    start: str | None = None  # the origin of the weights that it goes on from

    def differences(self, other: Plan) -> list[str]:
        """Return the names of what would make `other` learn something else."""
        ours, theirs = (
            dict(plan.recipe) | {"rig": plan.rig, "data": plan.data, "weights": plan.start}
            for plan in (self, other)
        )
        harmless = "checkpoint_steps", "validation_pairs"
        return [key for key in ours if ours[key] != theirs[key] and key not in harmless]


class Progress(Settings):
    """What a checkpoint says of its tensors."""

    version: Literal[1] = 1
    plan: Plan
    steps: int = 0
    best_psnr: float = 0.0


@dataclass(frozen=True)
class Validation:
    """How the network does on pairs that it does not learn from."""

    psnr: float
    blurred_psnr: float  # of the GS view in place of every frame
    picture: Tensor | None  # 3×H×4W RGB: both views, the first frame and its truth

    def __str__(self) -> str:
        return f"{self.psnr:.2f} dB, {self.psnr - self.blurred_psnr:+.2f} over the blurred input"


class RunFiles:
    """Keeps what a run has learnt so far. Only the first process has one."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._folder = folder
        self._header = Progress(plan=plan)
        self._state: dict[str, Tensor] = {}
        if (folder / CHECKPOINT).exists():
            self._read_checkpoint()
        # TensorBoard then hides what a killed run logged after its last checkpoint.
        self._curves = SummaryWriter(folder / CURVES, purge_step=self._header.steps + 1)

    def take_state(self) -> tuple[int, dict[str, Tensor]]:
        """Return the steps that earlier processes took, and the tensors saved after them."""
        state, self._state = self._state, {}
        return self._header.steps, state

    def log(self, steps: int, losses: Losses, learning_rate: float) -> None:
        """Add a step to the curves."""
        for name, loss in losses._asdict().items():
            self._curves.add_scalar(f"loss/{name}", loss.item(), steps)
        self._curves.add_scalar("learning_rate", learning_rate, steps)

    def save(
        self, steps: int, network: Network, state: dict[str, Tensor], validation: Validation
    ) -> None:
        """Write the weights, then the checkpoint: a run killed between them writes both again."""
        self._curves.add_scalar("validation/psnr", validation.psnr, steps)
        self._curves.add_scalar("validation/gain", validation.psnr - validation.blurred_psnr, steps)
        self._curves.add_image("validation/gs, rs, frame, truth", validation.picture, steps)
        self._curves.flush()

        plan, best = self._header.plan, max(self._header.best_psnr, validation.psnr)
        origin = f"trained for {steps:,} steps on {plan.data}"
        if plan.start:
            origin = f"{plan.start}, then {origin}"
        for name in (LAST, BEST) if validation.psnr == best else (LAST,):
            save_weights(network, self._folder / name, origin)
        self._header = Progress(plan=plan, steps=steps, best_psnr=best)
        write_tensors(self._folder / CHECKPOINT, state, self._header)

    def _read_checkpoint(self) -> None:
        path, advice = self._folder / CHECKPOINT, "choose another folder, or pass --overwrite"
        try:
            header, self._state = read_tensors(path)
            saved = Progress.model_validate_json(header)
        except (SafetensorError, ValidationError):
            raise InputError(f"{path} is damaged, or of another version: {advice}") from None
        if changed := self._header.plan.differences(saved.plan):
            raise InputError(
                f"{self._folder} holds a run that differs in {', '.join(changed)}: {advice}"
            )
        self._header = saved.model_copy(update={"plan": self._header.plan})


@contextmanager
def open_run(folder: Path, plan: Plan, overwrite: bool) -> Iterator[RunFiles]:
    """Begin a run in a new or empty folder, or go on with the one that it holds."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        try:  # the lock keeps other runs out until this process ends, in any way
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another dualbr train is using {folder}") from None
        logs = list(folder.glob(f"{CURVES}/events.out.tfevents.*"))
        is_run = (folder / CURVES).is_dir() and (logs or (folder / CHECKPOINT).exists())
        if files_in(folder) and not is_run:
            raise InputError(f"{folder} holds other files: choose a new or empty folder")
        for name in CHECKPOINT, LAST, BEST:
            for unfinished in folder.glob(f".{name}.partial-*"):
                shutil.rmtree(unfinished)
        for file in [folder / CHECKPOINT, folder / LAST, folder / BEST, *logs] * overwrite:
            file.unlink(missing_ok=True)
        run = RunFiles(folder, plan)
        with run._curves:
            yield run
