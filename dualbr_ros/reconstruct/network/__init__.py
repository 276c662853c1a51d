"""The paper's network: its model, its weights and the method that runs it."""

from dualbr_ros.reconstruct.network.method import NetworkMethod
from dualbr_ros.reconstruct.network.weights import save_untrained

__all__ = ["NetworkMethod", "save_untrained"]
