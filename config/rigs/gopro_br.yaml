# The made-up rig of GOPRO-BR (Ji et al.), 512×512: each pair is eight frames of 240 fps video,
# with no dead time, and each RS row is one instant. All times are in seconds.
version: 1
frame_period: 0.033333333
gs:
  exposure: 0.033333333
rs:
  exposure: 0.0
  line_delay: 6.5104166e-5
  rows: 512
