# The beam-splitter rig of the realBR data set (Ji et al.), 800×800. All times are in seconds.
version: 1
frame_period: 0.05
gs:
  exposure: 0.018
rs:
  exposure: 0.002
  line_delay: 1.9e-5   # fitted to the footage
  rows: 800
  start_delay: 0.0007  # fitted to the footage
