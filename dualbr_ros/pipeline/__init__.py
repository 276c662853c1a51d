"""What the nodes and the offline commands share, without ROS: workers, queues and counts."""
