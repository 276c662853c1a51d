"""The solver's inner loops, twice: in plain torch, and tuned for the CPU."""

from types import ModuleType

from torch import Tensor

from dualbr_ros.reconstruct.physics.kernels import cpu, plain


def kernels(tensor: Tensor) -> ModuleType:
    """The kernels for the device that holds this tensor."""
    return cpu if tensor.is_cpu else plain
