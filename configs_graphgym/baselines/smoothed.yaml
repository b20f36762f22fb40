# The linear probe on Â²X, with no training.
dataset:
  format: Benchmark
  name: Cora
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: smoothed
optim:
  max_epoch: 1
