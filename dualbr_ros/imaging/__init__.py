"""How the two cameras form their images: the rig, its timing and the forward model."""
