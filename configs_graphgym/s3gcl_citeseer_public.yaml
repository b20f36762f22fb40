# S3GCL on CiteSeer's public split, tuned on its validation nodes.
tensorboard_each_run: true
dataset:
  format: Benchmark
  name: CiteSeer
  split_mode: standard
model:
  type: s3gcl
s3gcl:
  readout: graph
  readout_neighbors: 20
  alpha: 0.8
  ridge: 2.0
train:
  eval_period: 15
optim:
  optimizer: fused_adam
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 15
