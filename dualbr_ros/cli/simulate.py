"""`dualbr simulate`: a bag or a data set with truth, from the simulator or high-speed video."""

import argparse
import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from dualbr_ros.cli import options
from dualbr_ros.errors import InputError, argument, blaming
from dualbr_ros.imaging.rig import MAX_FRAMES, MIN_SIDE, Rig
from dualbr_ros.output import check_writable, is_signed, sign, written_folder, written_whole
from dualbr_ros.perception.pinhole import colour
from dualbr_ros.recordings.bags.writer import write_pairs
from dualbr_ros.recordings.clips import Clip
from dualbr_ros.recordings.dataset import write_scene
from dualbr_ros.recordings.image_files import depth_maps
from dualbr_ros.recordings.recording import Pair, Truth
from dualbr_ros.simulate import SCENARIOS, Scenario, Simulator
from dualbr_ros.simulate.degrade import Degradation
from dualbr_ros.simulate.footage import reshoot

DEFAULT_PAIRS = 20
DEFAULT_SIZE = (640, 480)
LAP_S = 1, 86_400  # the slowest weave has to fit into a lap
OTHER_FORMATS = (".bag", ".db3", ".mp4", ".avi", ".mkv", ".png")  # not meant as a folder's name
SIMULATOR_ONLY = ("scenario", "scenes", "lap")
VIDEO_ONLY = ("fps", "depth", "focal_length")


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_output(parser, "OUT", "OUT.mcap for a bag, or a folder for a data set")
    add, whole, number = parser.add_argument, options.whole_number_between, options.number_between
    count, share, either_way = whole(1, options.MAX_COUNT), number(0, 1), number(-1, 1)
    add("--rig", default="sim", metavar="FILE", help="a rig file, or a shipped one's name (sim)")
    add("--size", type=options.size, metavar="WxH", help="default 640x480; a video is cropped")
    add("--pairs", type=count, help=f"in each scene (default {DEFAULT_PAIRS}, or all of a video)")
    add("--frames", type=whole(1, MAX_FRAMES), default=9, help="true frames a pair (default 9)")
    add("--seed", type=whole(0, 2**32), default=0, help="of the first scene; each next one adds 1")
    add("--test-scenes", type=int, metavar="N", help="the last N go in test/ (default a fifth)")

    add = parser.add_argument_group("from the simulator").add_argument
    add("--scenario", choices=SCENARIOS, metavar="NAME", help=", ".join(SCENARIOS))
    add("--scenes", type=count, metavar="N", help="how many halls a data set has (default 1)")
    add("--lap", type=number(*LAP_S), metavar="SECONDS", help="for one lap (default 15)")

    add = parser.add_argument_group("from high-speed video").add_argument
    add("--video", type=Path, nargs="+", help="videos or folders of images, one for each scene")
    add("--fps", type=float, help="the rate at which they were filmed")
    add("--depth", type=Path, nargs="+", help="for stereo, a folder of depth maps for each video")
    add("--focal-length", type=number(1, 1e6), metavar="PX", help="of the video, for stereo")

    add = parser.add_argument_group("degradations of the RS view").add_argument
    add("--shift", type=number(0, 256), default=0, metavar="PX", help="move it by up to this")
    add("--time-shift", type=number(-0.5, 0.5), default=0, metavar="SECONDS", help="delay it")
    add("--low-light", type=number(1, 1e6), metavar="PEAK", help="leave PEAK photons at white")
    add("--rs-blur", type=share, metavar="SHARE", help="expose rows for this share of the GS time")
    add("--baseline", type=either_way, metavar="METRES", help="take it from this far to the right")


def run(args: argparse.Namespace) -> None:
    scenes = _count_scenes(args)
    changes = {"lap_s": args.lap, "rs_exposure": args.rs_blur, "baseline_m": args.baseline}
    given = {name: value for name, value in changes.items() if value is not None}
    scenario = replace(SCENARIOS[args.scenario or "standard"], **given)
    rig = scenario.adapt(Rig.load(args.rig))
    if args.depth and not rig.stereo:
        raise InputError("--depth is for a stereo rig: give --baseline, or a rig that has one")

    footage = [*args.video, *(args.depth or ())] if args.video else []
    inputs = options.inputs(args) + footage
    if args.out.suffix.lower() == ".mcap":
        if scenes > 1:
            raise InputError(f"a bag holds one scene, not {scenes}: give a folder as --out")
        rig_file = args.out.with_suffix(".rig.yaml")
        saved = rig if args.video else Simulator(rig, size=args.size or DEFAULT_SIZE).calibrated_rig
        _check_is_ours(rig_file, saved)
        check_writable(rig_file, overwrite=args.overwrite, inputs=inputs)
        with written_whole(args.out, overwrite=args.overwrite, inputs=inputs) as draft:
            write_pairs(draft, _pairs(args, rig, scenario, 0), rig)
        _check_is_ours(rig_file, saved)
        with written_whole(rig_file, overwrite=args.overwrite) as rig_draft:
            saved.save(rig_draft)
            sign(rig_draft)
    elif args.out.suffix.lower() in OTHER_FORMATS:
        raise InputError(f"cannot write {args.out.suffix}: give OUT.mcap, or a folder")
    elif scenario.dusk_s:
        raise InputError("a data set has one exposure for all pairs: write dusk to OUT.mcap")
    else:
        rig_file = args.out / "rig.yaml"
        tests = max(scenes // 5, 1) if args.test_scenes is None else args.test_scenes
        with written_folder(args.out, "simulate", overwrite=args.overwrite, inputs=inputs) as draft:
            for scene in range(scenes):
                folder = draft / ("train" if scene < scenes - tests else "test") / f"Scene{scene}"
                write_scene(folder, rig, _pairs(args, rig, scenario, scene))
            rig.save(draft / rig_file.name)
    print(f"wrote {args.out}; its rig file is {rig_file}")


def _check_is_ours(rig_file: Path, rig: Rig) -> None:
    """--out does not name a bag's rig file, so --overwrite replaces only ours or an equal one."""
    with suppress(InputError):
        if not rig_file.is_file() or is_signed(rig_file) or Rig.load(rig_file) == rig:
            return
    raise InputError(f"{rig_file} holds another rig: remove it, or choose another name")


def _count_scenes(args: argparse.Namespace) -> int:
    """Return how many scenes the options ask for, once they are known to fit together."""
    for name in SIMULATOR_ONLY if args.video else VIDEO_ONLY:
        if getattr(args, name) is not None:
            relation = "does not go with" if args.video else "needs"
            raise InputError(f"{argument(name)} {relation} --video")
    if args.video and args.fps is None:
        raise InputError("--video needs --fps: a file's own rate is often only for playback")
    if args.depth and (len(args.depth) != len(args.video) or args.focal_length is None):
        raise InputError("--depth needs one folder for each video, and --focal-length")
    scenes = len(args.video) if args.video else args.scenes or 1
    if not 0 <= (args.test_scenes or 0) <= scenes:
        raise InputError(f"--test-scenes should be 0 to {scenes}, not {args.test_scenes}")
    return scenes


def _pairs(args: argparse.Namespace, rig: Rig, scenario: Scenario, scene: int) -> Iterator[Pair]:
    """Return one scene, as cameras that were meant to be `rig` would have recorded it."""
    seed, count = args.seed + scene, args.pairs or (None if args.video else DEFAULT_PAIRS)
    degrade = Degradation(args.shift, args.time_shift, args.low_light, seed)
    if args.video:
        pairs = _filmed(args, degrade.delayed(rig), scene)
    else:
        sim = Simulator(degrade.delayed(rig), scenario, size=args.size or DEFAULT_SIZE, seed=seed)
        pairs = (_simulated(sim, index, args.frames) for index in itertools.count())
    progress = tqdm(islice(pairs, count), f"scene {scene}", count, unit="pair", disable=None)
    return (replace(pair, rs=degrade(pair.rs, index)) for index, pair in enumerate(progress))


def _simulated(sim: Simulator, index: int, frames: int) -> Pair:
    truth = tuple(map(Truth, sim.frame_times_ns(index, frames), sim.truth(index, frames)))
    gs, rs, info = sim.gs(index), sim.rs(index), sim.camera_info
    return Pair(gs, rs, sim.stamp_ns(index), truth, camera_info=info, gyro=sim.gyro(index))


def _filmed(args: argparse.Namespace, rig: Rig, scene: int) -> Iterator[Pair]:
    clip, disparities = Clip(args.video[scene]), None
    if args.depth and rig.stereo:
        scale = args.focal_length * rig.stereo.baseline
        disparities = (scale / it for it in _cropped(depth_maps(args.depth[scene]), args.size))
    with blaming(clip.path):
        video = _cropped(map(colour, clip), args.size)
        for index, made in enumerate(reshoot(video, args.fps, rig, args.frames, disparities)):
            times_ns = rig.frame_times_ns(stamp_ns := index * rig.period_ns, args.frames)
            yield Pair(made.gs, made.rs, stamp_ns, tuple(map(Truth, times_ns, made.truth)))


def _cropped(images: Iterable[np.ndarray], size: tuple[int, int] | None) -> Iterator[np.ndarray]:
    """Yield the middle of each image."""
    for image in images:
        height, width = image.shape[:2]
        across, down = size or (width, height)
        if not (MIN_SIDE <= across <= width and MIN_SIDE <= down <= height):
            raise InputError(
                f"cannot take {across}×{down} from an image of {width}×{height}: "
                f"sides should be from {MIN_SIDE} up to the image's own"
            )
        top, left = (height - down) // 2, (width - across) // 2
        yield image[top : top + down, left : left + across]
