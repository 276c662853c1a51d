"""How good the frames are: metrics, the report, and the benchmark."""
