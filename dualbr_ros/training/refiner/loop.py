"""The refiner's training loop."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F

from dualbr_ros.reconstruct.physics.refiner.inputs import CELL
from dualbr_ros.reconstruct.physics.refiner.model import Refiner
from dualbr_ros.training.processes import progress
from dualbr_ros.training.refiner.examples import Example, Solved

BATCH = 16
POOL, DRAWN = 100, 3  # examples that crops are taken from, of which each step renews one; frames
LEARNING_RATE, WARM_UP, DECAY = 3e-3, 0.04, 0.75  # the last two are shares of the steps
ERROR_FLOOR = 1.0  # squared levels; beyond it a cell counts by its error, not by the square


def train(pairs: Sequence[Solved], steps: int) -> Refiner:
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    refiner = Refiner().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(refiner.parameters(), LEARNING_RATE, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / steps / WARM_UP, 1, (1 - step / steps) / DECAY)
    )

    def drawn() -> Example:
        pair = pairs[int(rng.integers(len(pairs)))]
        return pair.example(torch.from_numpy(rng.choice(len(pair.truth), DRAWN, replace=False)))

    pool = [drawn() for _ in range(min(POOL, steps))]
    with progress("training", steps, "step") as bar:
        for step in range(steps):
            pool[step % len(pool)] = drawn()
            batch = Example.batch([pool[i].crop(rng) for i in rng.integers(len(pool), size=BATCH)])
            errors = (refiner(batch.inputs) - batch.aim).square().mean(dim=1, keepdim=True)
            optimiser.zero_grad()
            (F.avg_pool2d(errors, CELL) + ERROR_FLOOR).sqrt().mean().backward()
            torch.nn.utils.clip_grad_norm_(refiner.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            bar.update()
    return refiner


@torch.no_grad()
def gain_db(refiner: Refiner, pairs: Sequence[Solved]) -> float:
    """How much nearer to their aim it brings these pairs' frames, on average."""
    examples = (pair.example(torch.arange(len(pair.truth))) for pair in pairs)
    ratios = [_power(x.aim) / _power(x.aim - refiner(x.inputs)) for x in examples]
    return float(10 * torch.cat(ratios).log10().mean())


def _power(frames: torch.Tensor) -> torch.Tensor:
    return frames.square().mean(dim=(1, 2, 3))
