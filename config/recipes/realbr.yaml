# The paper's settings for realBR: `dualbr train realbr --data DIR`.
version: 1
network: full
rig: realbr
epochs: 800
batch: 8
crop: 512
augment: [mirror, channel_reversal]
learning_rate: 1.0e-4
final_learning_rate: 1.0e-6
warmup_steps: 3000
distillation_weight: 1.0e-4
