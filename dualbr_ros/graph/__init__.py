"""Which nodes run, with which parameters: one description for `ros2 launch` and `dualbr run`.

`ros2 launch` imports this under the system's Python, so it uses the standard library alone.
"""
