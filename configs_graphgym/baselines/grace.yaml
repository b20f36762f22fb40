# GRACE with its authors' settings for Cora.
dataset:
  format: Benchmark
  name: Cora
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: grace
gnn:
  layer_type: gcnconv
  layers_mp: 2
  dim_inner: 128
  hidden_ratio: 2
  act: relu
  batchnorm: false
  l2norm: false
grace:
  projector_channels: 128
  temperature: 0.4
  drop_edges: [0.2, 0.4]
  drop_features: [0.3, 0.4]
train:
  eval_period: 50
optim:
  optimizer: fused_adam
  scheduler: none
  base_lr: 0.0005
  weight_decay: 0.00001
  max_epoch: 200
