"""What every node is made of: its process, lifecycle, parameters and diagnostics."""
