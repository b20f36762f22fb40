# GSR on Flickr, tuned on validation. `dataset.transform none` gives the same GCN without it.
dataset:
  format: Benchmark
  name: Flickr
  split_mode: random
  split: [0.1, 0.2, 0.7]
  transform: gsr
gsr:
  view_weights: [0.0, 0.0, 0.7, 1.0]  # features, deepwalk, diffusion, lsa
  add_ratio: 1.0
  added_weight: 0.05
  remove_ratio: 0.9
  lsa_rank: 200
  diffusion_rank: 32
  diffusion_hops: 3
  reweighting_rounds: 0
model:
  type: gcn
gcn:
  scaling: balanced
  input_dropout: 0.9
  self_weight: 50.0
gnn:
  layer_type: gcnconv
  layers_mp: 2
  dim_inner: 64
  dropout: 0.7
train:
  eval_period: 4
optim:
  optimizer: fused_adam
  scheduler: none
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 100
