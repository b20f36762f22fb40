# S3GCL for new nodes of Cora. Strong regularisation keeps the MLP from memorising its nodes.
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
  alpha: 0.8
  skip_channels: 1433
  input_dropout: 0.6
  ridge: 2.0
probe:
  cold_start: true
train:
  eval_period: 15
optim:
  optimizer: fused_adam
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 15
