# The cameras of config/flir.yaml behind one lens and a beam splitter, 800×800. Times are in seconds.
# These are nominal values: give this file to `dualbr calibrate` as its guess.
version: 1
frame_period: 0.05
gs:
  exposure: 0.018
  # Their driver gives both images the mean time of their arrivals, which are about 22 ms (GS) and
  # 18 ms (RS) after the trigger.
  stamp_offset: -0.020
rs:
  exposure: 0.002
  line_delay: 1.9e-5
  rows: 800
  start_delay: 0.0007
  stamp_offset: -0.020
  alignment: [[1.22, 0, -0.11], [0, 1.22, -0.11]]  # GS pixels are 5.86 µm, binned RS pixels 4.8 µm
