# GRACE with its authors' settings for CiteSeer.
dataset:
  format: Benchmark
  name: CiteSeer
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: grace
gnn:
  layer_type: gcnconv
  layers_mp: 2
  dim_inner: 256
  hidden_ratio: 2
  act: prelu
  batchnorm: false
  l2norm: false
grace:
  projector_channels: 256
  temperature: 0.9
  drop_edges: [0.2, 0.0]
  drop_features: [0.3, 0.2]
train:
  eval_period: 50
optim:
  optimizer: fused_adam
  scheduler: none
  base_lr: 0.001
  weight_decay: 0.00001
  max_epoch: 200
