"""What the images have shown of the rig: its timing, its lenses and its gyro, with a covariance."""
