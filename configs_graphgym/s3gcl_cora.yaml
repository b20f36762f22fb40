# S3GCL on Cora, tuned on validation. `s3gcl.readout graph` also reads the neighbours.
tensorboard_each_run: true
dataset:
  format: Benchmark
  name: Cora
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: s3gcl
s3gcl:
  readout: mlp
  hidden_channels: 2048
  ridge: 0.6
  rank: 96
  alpha: 0.9
  temperature: 0.18
  k: 10
train:
  eval_period: 40
optim:
  optimizer: fused_adam
  base_lr: 0.012
  weight_decay: 0.0
  max_epoch: 40
