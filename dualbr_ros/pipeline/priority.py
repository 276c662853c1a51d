"""Who gets the cores when there are too few: reconstruction, then SLAM, then the rest."""

import os
from contextlib import suppress

import psutil

# How much nicer than reconstruction. Each step of 5 gets a third as much of a busy core.
SLAM = 10  # it loses its track where depth and masks only lose an image
SIMULATOR = 10
DEPTH_AND_MASKS = 19


def yield_the_cores(steps: int) -> None:
    """Make this process nicer, from wherever the user has started it.

    Linux keeps a priority for each thread, which the threads that it starts inherit.
    """
    niceness = os.getpriority(os.PRIO_PROCESS, 0) + steps
    for thread in psutil.Process().threads():
        with suppress(OSError):  # it has ended, or is nicer already
            os.setpriority(os.PRIO_PROCESS, thread.id, niceness)
