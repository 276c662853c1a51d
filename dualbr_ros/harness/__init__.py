"""Running the graph from a command: the supervisor, the demo, the benchmark and the soak."""
