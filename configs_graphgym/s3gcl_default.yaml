# S3GCL's untuned defaults, for any graph. Set dataset.format, dataset.name and dataset.dir.
tensorboard_each_run: true
dataset:
  format: Benchmark
  name: Cora
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: s3gcl
s3gcl:
  readout: auto  # `graph` under GraphGym. `s3gcl fit` fits a model that works with or without edges.
  max_steps: 36  # so a large graph takes fewer epochs
train:
  eval_period: 15
optim:
  optimizer: fused_adam
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 15
