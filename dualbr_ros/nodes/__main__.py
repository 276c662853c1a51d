"""The nodes' executables: `<kind>_node`, or `python -m dualbr_ros.nodes <kind>`."""

import importlib
import os
import signal
import sys
from functools import partial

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
    from dualbr_ros.nodes.process import serve

    return serve(getattr(importlib.import_module(f"dualbr_ros.nodes.{kind}"), NODES[kind]))


camera = partial(main, "camera")
player = partial(main, "player")
reconstruct = partial(main, "reconstruct")
depth = partial(main, "depth")
segmentation = partial(main, "segmentation")
slam = partial(main, "slam")

if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
