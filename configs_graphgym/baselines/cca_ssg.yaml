# CCA-SSG with its authors' settings for Cora.
dataset:
  format: Benchmark
  name: Cora
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: cca_ssg
gnn:
  layer_type: gcnconv
  layers_mp: 2
  dim_inner: 512
  act: relu
  batchnorm: false
  l2norm: false
cca_ssg:
  drop_edges: [0.4, 0.4]
  drop_features: [0.1, 0.1]
  decorrelation: 0.001
train:
  eval_period: 10
optim:
  optimizer: fused_adam
  scheduler: none
  base_lr: 0.001
  weight_decay: 0.0
  max_epoch: 50
