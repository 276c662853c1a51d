from functools import cache
from types import SimpleNamespace

import pytest

from dualbr_ros import Rig
from dualbr_ros.config import config_path
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.simulate import Scenario, Simulator


@pytest.fixture(scope="session")
def drive():
    """Makes a lens, and the stamps and true instants of a drive."""

    @cache
    def drive(count, size=(320, 240), **scenario):
        sim = Simulator(
            Rig.load(config_path("rigs/sim.yaml")), Scenario(**scenario), size=size, seed=6
        )
        frames = [(sim.stamp_ns(index), sim.instant(index)) for index in range(count)]
        return SimpleNamespace(lens=Lens.pinhole(sim.intrinsics, size), frames=frames)

    return drive
