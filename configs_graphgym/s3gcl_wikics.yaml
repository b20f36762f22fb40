# S3GCL on WikiCS. It is neither tuned nor measured: the settings follow those of AmazonPhoto.
tensorboard_each_run: true
dataset:
  format: Benchmark
  name: WikiCS
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: s3gcl
s3gcl:
  readout: graph
  alpha: 0.8
train:
  eval_period: 10
optim:
  optimizer: fused_adam
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 10
