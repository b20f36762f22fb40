# The published two-view GSR on ogbn-arxiv.
# The view weights and the ratios were neither tuned nor measured.
dataset:
  format: Benchmark
  name: ogbn-arxiv
  split_mode: standard
  transform: gsr
gsr:
  views: [features, deepwalk]
  fixed_views: []
  view_weights: [0.5, 0.5]
  add_ratio: 0.25
  remove_ratio: 0.0
  selection: global
  finetune: true
  scaling: unit
  window: 11
  dim: 256
  start: random
  steps: 2260
  batch_size: 512
  queue_size: 16382
  similarity: dot
  temperature: 0.07
  momentum: 0.999
  alpha: 0.75
  lr: 0.001
  decay_steps: 500
  weight_decay: 0.0005
model:
  type: gcn
gcn:
  scaling: none
  input_dropout: 0.0
  batch_norm: true
gnn:
  layer_type: gcnconv
  layers_mp: 3
  dim_inner: 256
  dropout: 0.5
train:
  eval_period: 5
optim:
  optimizer: fused_adam
  scheduler: none
  base_lr: 0.01
  weight_decay: 0.0005
  max_epoch: 500
