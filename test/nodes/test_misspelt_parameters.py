import pytest

pytest.importorskip("rclpy")

import rclpy

from dualbr_ros.nodes.base.parameters import declare_parameters, misspelt_parameters
from dualbr_ros.nodes.reconstruct.parameters import ReconstructParameters


def test_a_near_miss_is_named_and_another_nodes_parameter_is_not(probe, tmp_path):
    file = tmp_path / "params.yaml"
    file.write_text("/**: {ros__parameters: {output-rate: 5, Preset: quality, frames: 3, seed: 2}}")
    words = ["--ros-args", "--params-file", str(file)]
    node = rclpy.create_node("reconstruct", context=probe.node.context, cli_args=words)
    assert declare_parameters(node, ReconstructParameters).frames == 3
    given = "output-rate", "Preset", "frames", "seed"
    assert misspelt_parameters(node, given) == {"output-rate": "output_rate", "Preset": "preset"}
    node.destroy_node()
