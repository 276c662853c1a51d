"""Arrays as ROS messages, and the topics that carry them."""
