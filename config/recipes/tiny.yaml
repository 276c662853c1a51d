# The shipped weights: `dualbr train tiny`. It needs no data set and no GPU.
version: 1
network: tiny
rig: sim
simulated:
  scenes: 90
  pairs: 20
  size: [160, 120]  # where tiny finds the motion in 640×480 images
  scenarios: [standard, objects, roll, standard, pitch]
  speeds: [1, 0.5, 2, 0.15, 1.5, 1, 4, 0.8, 2.8]
epochs: 26
batch: 4
crop: 112
augment: [mirror, channel_reversal, time_reversal, dimming]
learning_rate: 8.0e-4
final_learning_rate: 1.0e-5
warmup_steps: 100
max_gradient_norm: 0.05
checkpoint_steps: 500
