# The nodes' parameters, at their defaults. Copy this file and pass it as params_file:=…
# A launch argument of the same name wins over it. docs/nodes.md describes them all.

/**/reconstruct:
  ros__parameters:
    method: physics
    preset: realtime
    device: auto
    frames: 9
    threads: 0    # one on each core
    bits: 0       # of a 16-bit image; 0 finds them from the values
    slop: 0.0     # seconds; 0 is a quarter of the frame period

/**/player:
  ros__parameters:
    rate: 1.0
    # The simulation. It is rendered during its first lap, and after that played from memory.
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
