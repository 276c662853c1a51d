"""From a recipe to trained weights, in one process or in each of those that `torchrun` starts."""

import math
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Adam

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.pipeline import torchrun
from dualbr_ros.reconstruct.network import inputs
from dualbr_ros.reconstruct.network.model import Network
from dualbr_ros.reconstruct.network.weights import SHIPPED, load_weights
from dualbr_ros.training.examples import Batch, Examples, data_set, simulated
from dualbr_ros.training.losses import losses
from dualbr_ros.training.recipe import Recipe
from dualbr_ros.training.run import Plan, RunFiles, Validation, open_run

LEAST_ERROR = 1e-10  # caps the PSNR of a perfect frame at 100 dB
ADAM_STATE = "step", "exp_avg", "exp_avg_sq"


def run_recipe(
    recipe: Recipe,
    rig: Rig,
    folder: Path,
    device: torch.device,
    data: Path | None,
    weights: Path | None,
    overwrite: bool,
) -> Validation:
    """Train into `folder`, or go on with the run there. `data` replaces the simulated scenes."""
    rank, ranks = torchrun.place()  # all that can be refused is refused before the long work
    if recipe.batch % ranks:
        raise InputError(f"a batch of {recipe.batch} cannot be shared evenly by {ranks} processes")
    if weights and weights.resolve().parent == folder.resolve():
        raise InputError(f"the run would replace {weights}: choose another folder with --out")
    network, start = _first_network(recipe, weights)
    config = network.config
    inputs.check_rig(config, rig)
    if data:
        pairs = data_set(data, rig, config.frames)
    elif recipe.simulated:
        pairs = simulated(recipe.simulated, rig, config.frames)
    else:
        raise InputError("this recipe simulates no scenes: give a data set's folder with --data")

    recipe = recipe.model_copy(update={"network": config})
    plan = Plan(recipe=recipe, rig=rig, data=pairs.description, start=start)
    with open_run(folder, plan, overwrite) if rank == 0 else nullcontext() as run:
        examples, held_out = (Examples(split, recipe, config, rig) for split in pairs.splits())
        return train(network.to(device), recipe, examples, held_out, run)


def _first_network(recipe: Recipe, weights: Path | None) -> tuple[Network, str | None]:
    """Return the network before the first step, and the origin of its weights, if any."""
    if recipe.network is None:
        return load_weights(weights or SHIPPED, teacher=True)
    if weights:
        raise InputError("--weights brings its own network: leave the recipe's network out")
    torch.manual_seed(recipe.seed)
    return Network(recipe.network), None


def train(
    network: Network, recipe: Recipe, examples: Examples, held_out: Examples, run: RunFiles | None
) -> Validation:
    """Take the steps that are left, and validate the result. Only the first process has `run`."""
    rank, ranks = torchrun.place()
    device = next(network.parameters()).device
    optimiser = Adam(network.parameters(), fused=True)
    steps = math.ceil(recipe.epochs * len(examples) / recipe.batch)
    left = range(_resume(network, optimiser, run), steps)
    model = DistributedDataParallel(network) if ranks > 1 else network
    validation = None
    progress = torchrun.progress(left, "training", "step")
    with progress, closing(examples.batches(left, rank, ranks)) as batches:
        for step, share in zip(progress, batches, strict=True):
            batch = Batch.of(share, device)
            dropout_seed = np.random.SeedSequence([recipe.seed, step, rank]).generate_state(1)
            torch.manual_seed(dropout_seed[0])
            terms = losses(model.train()(*batch), batch.truth)
            optimiser.zero_grad()
            terms.total(recipe.distillation_weight).backward()
            limit = recipe.max_gradient_norm or math.inf
            if not nn.utils.clip_grad_norm_(network.parameters(), limit).isfinite():
                raise InputError(f"training diverged at step {step + 1}: lower learning_rate")
            rate = optimiser.param_groups[0]["lr"] = recipe.rate_at(step, steps)
            optimiser.step()

            done = step + 1
            if run:
                run.log(done, terms, rate)
            if done % recipe.checkpoint_steps == 0 or done == steps:
                validation = validate(network, held_out, recipe.validation_pairs)
                progress.set_postfix_str(str(validation))
                if run:
                    run.save(done, network, _state(network, optimiser), validation)
    return validation or validate(network, held_out, recipe.validation_pairs)


@torch.no_grad()
def validate(network: Network, pairs: Examples, most: int) -> Validation:
    """Score evenly spread pairs, which the processes share out."""
    rank, ranks = torchrun.place()
    device = next(network.parameters()).device
    chosen = np.linspace(0, len(pairs) - 1, min(most, len(pairs))).round().astype(int)
    sums, picture = torch.zeros(2, device=device), None
    for index in chosen[rank::ranks]:
        gs, rs, encoding, truth = Batch.of([pairs.whole(index)], device)
        frames = network.eval()(gs, rs, encoding).frames[0].unflatten(0, (-1, 3))
        truth = truth[0].unflatten(0, (-1, 3))
        sums += torch.stack([_psnr(frames, truth), _psnr(gs, truth)])
        if picture is None:
            picture = torch.cat([gs[0], rs[0], frames[0], truth[0]], 2).flip(0)
    if ranks > 1:
        torch.distributed.all_reduce(sums)
    psnr, blurred_psnr = (sums / len(chosen)).tolist()
    return Validation(psnr, blurred_psnr, picture)


def _state(network: Network, optimiser: Adam) -> dict[str, Tensor]:
    """Return all that a step depends on, beside its number."""
    state = dict(network.state_dict())
    for name, parameter in network.named_parameters():
        state |= {f"{name}/{key}": optimiser.state[parameter][key] for key in ADAM_STATE}
    return state


def _resume(network: Network, optimiser: Adam, run: RunFiles | None) -> int:
    """Restore `_state` from the run's checkpoint, if it has one, and return its number of steps."""
    steps, state = torchrun.from_first(run.take_state() if run else (0, {}))
    if steps:
        network.load_state_dict({name: state[name] for name in network.state_dict()})
        moments = {
            index: {key: state[f"{name}/{key}"] for key in ADAM_STATE}
            for index, (name, _) in enumerate(network.named_parameters())
        }
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    return steps


def _psnr(frames: Tensor, truth: Tensor) -> Tensor:
    errors = (frames - truth).square().mean((1, 2, 3))
    return -10 * errors.clamp(min=LEAST_ERROR).log10().mean()
