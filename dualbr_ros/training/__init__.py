"""Training the network, with its recipes, examples, losses and loop, and the physics refiner."""
