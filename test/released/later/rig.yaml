version: 1
frame_period: 0.05
gs:
  exposure: 0.018
  stamp_offset: -0.009
  lens:
    resolution: [640, 480]
    intrinsics: [500.0, 501.0, 320.0, 240.0]
    distortion_model: radtan
    distortion_coeffs: [-0.1, 0.01, 0.0, 0.0]
rs:
  exposure: 0.002
  line_delay: 3e-05
  rows: 480
  start_delay: 0.001
  scan: bottom_up
  mirrored: true
  stamp_offset: -0.002
  lens:
    resolution: [640, 480]
    intrinsics: [500.0, 501.0, 320.0, 240.0]
    distortion_model: equidistant
    distortion_coeffs: [-0.1, 0.01, 0.0, 0.0]
  rotation:
  - [1.0, 0.0, 0.0]
  - [0.0, 1.0, 0.0]
  - [0.0, 0.0, 1.0]
  alignment:
  - [1.0, 0.0, 0.01]
  - [0.0, 1.0, -0.02]
  tone:
  - [0.0, 120.0, 255.0]
stereo: {baseline: 0.06}
imu:
  rotation:
  - [0.0, -1.0, 0.0]
  - [0.0, 0.0, -1.0]
  - [1.0, 0.0, 0.0]
  time_offset: 0.004
