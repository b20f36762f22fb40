# S3GCL on PubMed's public split, tuned on its validation nodes.
tensorboard_each_run: true
dataset:
  format: Benchmark
  name: PubMed
  split_mode: standard
model:
  type: s3gcl
s3gcl:
  readout: graph
  alpha: 0.8
  scaling: standard
train:
  eval_period: 2
optim:
  optimizer: fused_adam
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 2
