# The published two-view GSR on CiteSeer.
# The view weights and the ratios were chosen on validation, within the paper's ranges.
dataset:
  format: Benchmark
  name: CiteSeer
  split_mode: standard
  transform: gsr
gsr:
  views: [features, deepwalk]
  fixed_views: []
  view_weights: [0.75, 0.25]
  add_ratio: 1.0
  remove_ratio: 0.0
  selection: global
  finetune: true
  scaling: sum
  walks: 10
  window: 13
  start: random
  steps: 400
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
  scaling: sum
  input_dropout: 0.0
gnn:
  layer_type: gcnconv
  layers_mp: 2
  dim_inner: 64
  dropout: 0.5
train:
  eval_period: 5
optim:
  optimizer: fused_adam
  scheduler: none
  base_lr: 0.01
  weight_decay: 0.0005
  max_epoch: 200
