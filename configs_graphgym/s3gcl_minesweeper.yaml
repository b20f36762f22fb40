# S3GCL on Minesweeper, tuned on validation.
tensorboard_each_run: true
dataset:
  format: Benchmark
  name: Minesweeper
  split_mode: standard
model:
  type: s3gcl
s3gcl:
  readout: graph
  readout_hops: 4
  alpha: 0.0
train:
  eval_period: 2
optim:
  optimizer: fused_adam
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 2
