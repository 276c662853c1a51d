"""A rig's gyro: what it does to the image, and how it compares with the images."""
