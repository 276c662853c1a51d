"""From a gyro's samples to the camera's turn. `checks` decides whether that is believed."""
