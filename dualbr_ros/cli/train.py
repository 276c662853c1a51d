"""`dualbr train`: a recipe in, weights out."""

import argparse
import importlib.util
import os
from pathlib import Path

import torch

from dualbr_ros.config import named_file, shipped
from dualbr_ros.errors import InputError
from dualbr_ros.files import load_settings
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.pipeline import torchrun
from dualbr_ros.reconstruct.devices import choose_device
from dualbr_ros.training.recipe import Recipe


def configure(parser: argparse.ArgumentParser) -> None:
    add, names = parser.add_argument, ", ".join(shipped("recipe"))
    add("recipe", metavar="RECIPE", help=f"a recipe file, or one of {names}")
    add("--data", type=Path, metavar="DIR", help="a data set, in place of simulated scenes")
    add("--rig", metavar="FILE", help="a rig file or name, in place of the data set's or recipe's")
    add("--weights", type=Path, metavar="FILE", help="to go on from, in place of the shipped ones")
    add("--out", type=Path, metavar="DIR", help="where a stopped run goes on (default: out/RECIPE)")
    add("--overwrite", action="store_true", help="start that run again")
    add("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")


def run(args: argparse.Namespace) -> None:
    if not importlib.util.find_spec("tensorboard"):
        raise InputError("training needs TensorBoard: install dualbr_ros[train]")
    from dualbr_ros.training.loop import run_recipe
    from dualbr_ros.training.run import BEST, LAST

    recipe = load_settings(path := named_file("recipe", args.recipe), Recipe)
    rig, out = _rig(args, recipe), args.out or Path("out", path.stem)
    device, wanted = choose_device(args.device), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if device.type == "cuda" and torch.distributed.is_torchelastic_launched():
        if wanted > (gpus := torch.cuda.device_count()):
            raise InputError(f"{wanted} processes need a GPU each, and this machine has {gpus}")
        torch.cuda.set_device(device := torch.device(torchrun.own_device("cuda")))
    with torchrun.joined("nccl" if device.type == "cuda" else "gloo"):
        validation = run_recipe(recipe, rig, out, device, args.data, args.weights, args.overwrite)
        if torchrun.place()[0] == 0:
            print(f"{out / LAST}: {validation}. The best that was validated is {BEST}.")


def _rig(args: argparse.Namespace, recipe: Recipe) -> Rig:
    if not args.rig and args.data and (args.data / "rig.yaml").is_file():
        return Rig.load(args.data / "rig.yaml")
    if not (name := args.rig or recipe.rig):
        raise InputError("this recipe names no rig: give yours with --rig")
    return Rig.load(name)
