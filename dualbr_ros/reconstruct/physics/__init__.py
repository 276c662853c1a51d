"""The `physics` method: invert the forward model, with no weights and no training."""
