# GGD with its authors' settings for Cora, for 200 of their 500 epochs.
dataset:
  format: Benchmark
  name: Cora
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: ggd
gnn:
  layer_type: gcnconv
  layers_mp: 1
  dim_inner: 512
  act: prelu
  batchnorm: false
  l2norm: false
ggd:
  drop_features: 0.2
  power: 5
train:
  eval_period: 100
optim:
  optimizer: fused_adam
  scheduler: none
  base_lr: 0.001
  weight_decay: 0.0
  max_epoch: 200
