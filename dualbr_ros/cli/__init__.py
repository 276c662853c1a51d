"""The `dualbr` command: one module for each subcommand."""
