version: 1
network: {variant: tiny, frames: 3, widths: [4, 4, 2], depth: 1}
epochs: 2
batch: 2
crop: 32
learning_rate: 1e-3
warmup_steps: 1
checkpoint_steps: 1
