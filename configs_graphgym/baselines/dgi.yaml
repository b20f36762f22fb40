# Deep Graph Infomax at its authors' width and learning rate, for 300 epochs as in PyG's example.
dataset:
  format: Benchmark
  name: Cora
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: dgi
gnn:
  layer_type: gcnconv
  layers_mp: 1
  dim_inner: 512
  act: prelu
  batchnorm: false
  l2norm: false
train:
  eval_period: 100
optim:
  optimizer: fused_adam
  scheduler: none
  base_lr: 0.001
  weight_decay: 0.0
  max_epoch: 300
