# GSR on BlogCatalog, tuned on validation. `dataset.transform none` gives the same GCN without it.
dataset:
  format: Benchmark
  name: BlogCatalog
  split_mode: random
  split: [0.1, 0.2, 0.7]
  transform: gsr
gsr:
  view_weights: [0.0, 0.0, 1.0, 1.0]  # features, deepwalk, diffusion, lsa
  add_ratio: 0.6
  added_weight: 0.5
  remove_ratio: 0.6
  lsa_rank: 12
  diffusion_rank: 8
  diffusion_hops: 1
  reweighting_rounds: 0
model:
  type: gcn
gcn:
  scaling: balanced
  input_dropout: 0.7
  self_weight: 50.0
gnn:
  layer_type: gcnconv
  layers_mp: 2
  dim_inner: 64
  dropout: 0.8
train:
  eval_period: 4
optim:
  optimizer: fused_adam
  scheduler: none
  base_lr: 0.02
  weight_decay: 1.0e-5
  max_epoch: 80
