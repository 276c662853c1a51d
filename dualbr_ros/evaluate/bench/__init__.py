"""`dualbr bench`: each method on simulated scenes, and two cameras against one."""
