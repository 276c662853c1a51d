import pytest

from dualbr_ros.config import config_path
from dualbr_ros.imaging.rig import Rig


@pytest.fixture(scope="session")
def rig_with():
    """Makes the simulated rig, with these changes to its RS camera."""

    def make(stereo=None, **rs):
        settings = Rig.load(config_path("rigs/sim.yaml")).model_dump()
        return Rig(**settings | {"rs": settings["rs"] | rs, "stereo": stereo})

    return make
