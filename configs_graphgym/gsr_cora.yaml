# GSR on Cora, tuned on validation. `dataset.transform none` gives the same GCN without it.
dataset:
  format: Benchmark
  name: Cora
  split_mode: standard
  transform: gsr
gsr:
  view_weights: [0.25, 0.1, 1.0, 1.2]  # features, deepwalk, diffusion, lsa
  add_ratio: 20.0
  added_weight: 0.04
  remove_ratio: 0.0
  lsa_rank: 64
  diffusion_rank: 64
  diffusion_hops: 8
  reweighting_rounds: 0
  finetune: true
model:
  type: gcn
gcn:
  scaling: balanced
  input_dropout: 0.5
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
  weight_decay: 0.003
  max_epoch: 100
