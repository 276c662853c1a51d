# The rig of realBR's third-party scenes (Ji et al.), 512×512. All times are in seconds.
version: 1
frame_period: 0.02
gs:
  exposure: 0.02
rs:
  exposure: 0.002        # assumed
  line_delay: 3.125e-5   # fitted to the footage
  rows: 512
  start_delay: 0.0004    # fitted to the footage
