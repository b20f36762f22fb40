# S3GCL on Actor, tuned on validation.
tensorboard_each_run: true
dataset:
  format: Benchmark
  name: Actor
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: s3gcl
s3gcl:
  readout: mlp
  readout_hops: 1
  alpha: 0.3
  scaling: none
  hidden_channels: 512
  out_channels: 128
  ridge: 1.0
  rank: 32
  role_inputs: true
  k: 5
train:
  eval_period: 2
optim:
  optimizer: fused_adam
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 2
