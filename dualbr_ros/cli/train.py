"""`dualbr train`: a recipe in, weights out."""

import argparse
import importlib.util
from pathlib import Path

from dualbr_ros.config import config_path
from dualbr_ros.errors import InputError
from dualbr_ros.files import load_settings
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.reconstructor import choose_device
from dualbr_ros.training import processes
from dualbr_ros.training.recipe import Recipe


def configure(parser: argparse.ArgumentParser) -> None:
    shipped = ", ".join(_shipped_recipes())
    parser.add_argument("recipe", metavar="RECIPE", help=f"a recipe file, or one of {shipped}")
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="a data set, in place of simulated scenes"
    )
    parser.add_argument(
        "--rig",
        metavar="FILE",
        help="a rig file or a shipped one's name (default: the data set's, or the recipe's)",
    )
    parser.add_argument(
        "--weights",
        type=Path,
        metavar="FILE",
        help="where a recipe with no network starts (default: the shipped weights)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="the run's folder, where a stopped run goes on (default: out/RECIPE)",
    )
    parser.add_argument("--overwrite", action="store_true", help="start that run again")
    parser.add_argument("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")


def run(args: argparse.Namespace) -> None:
    if not importlib.util.find_spec("tensorboard"):
        raise InputError("training needs TensorBoard: install dualbr_ros[train]")
    from dualbr_ros.training.job import follow
    from dualbr_ros.training.run import BEST, LAST

    path = Path(args.recipe)
    path = path if path.is_file() else _shipped_recipes().get(args.recipe, path)
    recipe = load_settings(path, Recipe)
    rig, out = _rig(args, recipe), args.out or Path("out", path.stem)
    with processes.joined(choose_device(args.device)) as device:
        validation = follow(
            recipe, rig, out, device, data=args.data, weights=args.weights, overwrite=args.overwrite
        )
        if processes.place()[0] == 0:
            print(f"{out / LAST}: {validation}. The best that was validated is {BEST}.")


def _shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(config_path("recipes").glob("*.yaml"))}


def _rig(args: argparse.Namespace, recipe: Recipe) -> Rig:
    if not args.rig and args.data and (args.data / "rig.yaml").is_file():
        return Rig.load(args.data / "rig.yaml")
    if not (name := args.rig or recipe.rig):
        raise InputError("this recipe names no rig: give yours with --rig")
    return Rig.load(name)
