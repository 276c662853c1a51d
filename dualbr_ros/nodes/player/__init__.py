"""The player: a simulation, files or a bag as two cameras."""
