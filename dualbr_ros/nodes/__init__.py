"""The ROS nodes. Each converts, calls the core and publishes."""
