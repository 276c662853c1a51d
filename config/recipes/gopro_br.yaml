# The paper's settings for GOPRO-BR: `dualbr train gopro_br --data DIR`.
version: 1
network:
  variant: full
  frames: 8
rig: gopro_br
epochs: 800
batch: 8
crop: 512
augment: [mirror, channel_reversal]
learning_rate: 1.0e-4
final_learning_rate: 1.0e-6
warmup_steps: 3000
distillation_weight: 1.0e-4
