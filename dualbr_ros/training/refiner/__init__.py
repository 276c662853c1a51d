"""How the `quality` preset's refiner is trained, on made-up footage alone."""
