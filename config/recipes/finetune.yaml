# Adapts weights to your rig: `dualbr train finetune --rig RIG [--data DIR] [--weights FILE]`.
# There is no network here, because the weights bring their own.
version: 1
simulated:  # with your rig's timing; --data takes the place of these
  scenes: 20
  pairs: 16
  size: [160, 120]
  scenarios: [standard, objects, roll, standard, pitch]
  speeds: [1, 0.5, 2, 0.15, 1.5, 1, 4, 0.8, 2.8]
epochs: 10
batch: 4
crop: 256
augment: [mirror, channel_reversal]
learning_rate: 5.0e-5
final_learning_rate: 1.0e-6
warmup_steps: 50
max_gradient_norm: 0.05
checkpoint_steps: 200
