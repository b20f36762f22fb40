# GSR on CiteSeer, tuned on validation. `dataset.transform none` gives the same GCN without it.
dataset:
  format: Benchmark
  name: CiteSeer
  split_mode: standard
  transform: gsr
gsr:
  view_weights: [0.0, 0.0, 1.0, 0.5]  # features, deepwalk, diffusion, lsa
  add_ratio: 20.0
  added_weight: 0.035
  remove_ratio: 0.0
  lsa_rank: 64
  diffusion_rank: 16
  diffusion_hops: 2
  reweighting_rounds: 0
  finetune: true
model:
  type: gcn
gcn:
  scaling: balanced
  input_dropout: 0.3
gnn:
  layer_type: gcnconv
  layers_mp: 2
  dim_inner: 64
  dropout: 0.5
train:
  eval_period: 4
optim:
  optimizer: fused_adam
  scheduler: none
  base_lr: 0.01
  weight_decay: 0.01
  max_epoch: 100
