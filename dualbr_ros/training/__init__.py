"""Training the network: recipes, examples, losses and the loop."""
