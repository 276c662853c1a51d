# The simulated rig: realBR's timing on a 640×480 sensor. All times are in seconds.
version: 1
frame_period: 0.05
gs:
  exposure: 0.018
rs:
  exposure: 0.002
  line_delay: 3.17e-5
  rows: 480
  start_delay: 0.0007
