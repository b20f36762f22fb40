# S3GCL on PubMed, tuned on validation.
tensorboard_each_run: true
dataset:
  format: Benchmark
  name: PubMed
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: s3gcl
s3gcl:
  readout: mlp
  alpha: 0.8
  scaling: standard
  out_channels: 512
  skip_channels: 500
  ridge: 0.01
  positive_hops: 1
train:
  eval_period: 3
optim:
  optimizer: fused_adam
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 3
