# S3GCL on AmazonComputers, tuned on validation.
tensorboard_each_run: true
dataset:
  format: Benchmark
  name: AmazonComputers
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: s3gcl
s3gcl:
  readout: graph
  alpha: 0.8
  scaling: standard
  hidden_channels: 2048
  out_channels: 128
  ridge: 0.002
train:
  eval_period: 10
optim:
  optimizer: fused_adam
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 10
