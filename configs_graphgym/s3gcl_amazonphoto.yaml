# S3GCL on AmazonPhoto, tuned on validation.
tensorboard_each_run: true
dataset:
  format: Benchmark
  name: AmazonPhoto
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: s3gcl
s3gcl:
  readout: graph
  alpha: 0.8
  ridge: 0.02
train:
  eval_period: 12
optim:
  optimizer: fused_adam
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 12
