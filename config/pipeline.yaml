# The nodes' parameters, at their defaults. Copy this file and pass it as params_file:=…
# A launch argument of the same name wins over it. docs/nodes.md describes them all.

/**/reconstruct:
  ros__parameters:
    method: physics
    preset: realtime
    device: auto
    frames: 9
    output_rate: 0.0  # frames a second on uniform/image_raw; 0 is off
    skip_unexplained: false
    deconvolve: false
    threads: 0    # one on each core
    bits: 0       # of a 16-bit image; 0 finds them from the values
    slop: 0.0     # seconds; 0 is a quarter of the frame period

/**/player:
  ros__parameters:
    rate: 1.0
    # The simulation. It is rendered once, and then played from memory.
    scenario: standard
    seed: 0
    width: 640
    height: 480
    pairs: 0      # one lap

# The size to ask a device for.
/**/gs_camera:
  ros__parameters:
    width: 640
    height: 480

/**/rs_camera:
  ros__parameters:
    width: 640
    height: 480
