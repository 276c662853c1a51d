# An example of two cameras side by side, with no beam splitter. All times are in seconds.
# It runs as it is with source:=sim. For real cameras, `dualbr kalibr` adds the lenses.
version: 1
frame_period: 0.05
gs:
  exposure: 0.018
rs:
  exposure: 0.002
  line_delay: 3.17e-5
  rows: 480
  start_delay: 0.0007
stereo:
  baseline: 0.055  # metres; negative if the RS camera is on the left
