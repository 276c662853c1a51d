import pytest

from dualbr_ros.config import config_path
from dualbr_ros.errors import InputError
from dualbr_ros.files import load_settings
from dualbr_ros.reconstruct.network.config import NetworkConfig
from dualbr_ros.reconstruct.network.weights import SHIPPED, load_weights
from dualbr_ros.training.recipe import Recipe


def shipped(name):
    return load_settings(config_path(f"recipes/{name}.yaml"), Recipe)


@pytest.mark.parametrize(("name", "frames"), [("realbr", 9), ("gopro_br", 8)])
def test_the_papers_recipes_are_the_defaults(name, frames):
    assert shipped(name) == Recipe(version=1, network=NetworkConfig(frames=frames), rig=name)


def test_the_shipped_weights_came_from_the_tiny_recipe():
    recipe, (network, origin) = shipped("tiny"), load_weights(SHIPPED)
    pairs = recipe.simulated.scenes * recipe.simulated.pairs
    steps = recipe.epochs * pairs // recipe.batch
    assert network.config == recipe.network
    assert origin == f"trained for {steps:,} steps on {pairs:,} simulated pairs"


def test_fine_tuning_leaves_the_network_and_the_rig_to_the_user():
    assert (shipped("finetune").network, shipped("finetune").rig) == (None, None)


def test_the_rate_warms_up_and_then_follows_a_cosine():
    rates = [Recipe(version=1).rate_at(step, 13_001) for step in (0, 1499, 3000, 8000, 13_000)]
    assert rates == pytest.approx([1e-4 / 3000, 5e-5, 1e-4, 5.05e-5, 1e-6])


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("epoch: 3", "epoch is not a known key: use epochs"),
        ("batch: 0", "batch should be greater than or equal to 1"),
        ("network: huge", "variant should be one of full, lite, tiny"),
        ("network: {width: 3}", "network.width is not a known key: use widths"),
        ("network: {refinement: false}", "set prompt to false"),
        ("augment: [rotate]", "augment.* should be 'mirror'"),
        ("simulated: {scenes: 1, pairs: 1, size: [64, 64], scenarios: [fog]}", "no scenario 'fog'"),
        ("simulated: {scenes: 1, pairs: 1, size: [64, 64], scenarios: [stereo]}", "from the rig"),
    ],
)
def test_a_wrong_recipe_names_its_fault(tmp_path, line, problem):
    (tmp_path / "recipe.yaml").write_text(f"version: 1\n{line}\n")
    with pytest.raises(InputError, match=problem):
        load_settings(tmp_path / "recipe.yaml", Recipe)
