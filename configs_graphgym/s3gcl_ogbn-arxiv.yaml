# S3GCL on ogbn-arxiv. It is neither tuned nor measured: the settings follow those of AmazonPhoto.
tensorboard_each_run: true
dataset:
  format: Benchmark
  name: ogbn-arxiv
  split_mode: standard
model:
  type: s3gcl
s3gcl:
  readout: graph
  alpha: 0.8
train:
  eval_period: 5
optim:
  optimizer: fused_adam
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 5
