"""The nodes' executables: `<kind>_node`, or `python -m dualbr_ros.nodes <kind>`."""

import importlib
import os
import signal
import sys
from functools import partial

from dualbr_ros.errors import BAD_INPUT

# The module of each kind of node, and its class.
NODES = {
    "camera": "DeviceCamera",
    "player": "Player",
    "reconstruct": "Reconstruct",
    "depth": "Depth",
    "segmentation": "Segmentation",
    "slam": "Slam",
}


def main(kind: str) -> int:
    """Run one node, and return the process's exit status."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))  # imports take seconds, and own nothing yet
    try:
        from dualbr_ros.nodes.process import serve

        module = importlib.import_module(f"dualbr_ros.nodes.{kind}")
    except ImportError as error:
        remedy = "install it there, or build with the Python of dualbr_ros's environment"
        print(f"{kind}: {error} in {sys.executable}: {remedy}", file=sys.stderr)
        return BAD_INPUT
    return serve(getattr(module, NODES[kind]))


camera = partial(main, "camera")
player = partial(main, "player")
reconstruct = partial(main, "reconstruct")
depth = partial(main, "depth")
segmentation = partial(main, "segmentation")
slam = partial(main, "slam")

if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
