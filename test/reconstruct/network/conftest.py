import pytest
import torch

from dualbr_ros.config import config_path
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.network.config import NetworkConfig
from dualbr_ros.reconstruct.network.model import Network


@pytest.fixture(scope="session")
def rig():
    return Rig.load(config_path("rigs/sim.yaml"))


@pytest.fixture(scope="session")
def narrow():
    """Makes a variant with all of its parts, but so few channels that it runs at once."""

    def make(variant="full", **changes):
        torch.manual_seed(0)
        sizes = {"widths": (8, 6, 4), "depth": 1, "alignment_width": 2, "context_width": 1}
        return Network(NetworkConfig(variant=variant, **{"frames": 3, **sizes, **changes}))

    return make
