# S3GCL on a synthetic graph, with no download. `csbm.*` sets its size and homophily.
tensorboard_each_run: true
dataset:
  format: CSBM
  name: CSBM
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: s3gcl
s3gcl:
  readout: mlp
train:
  eval_period: 14
optim:
  optimizer: fused_adam
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 14
