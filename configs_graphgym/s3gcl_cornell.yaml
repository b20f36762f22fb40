# S3GCL on Cornell, tuned on validation.
tensorboard_each_run: true
dataset:
  format: Benchmark
  name: Cornell
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: s3gcl
s3gcl:
  readout: graph
  readout_hops: 1
  alpha: 0.0
  temperature: 0.3
  out_channels: 128
train:
  eval_period: 10
optim:
  optimizer: fused_adam
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 10
