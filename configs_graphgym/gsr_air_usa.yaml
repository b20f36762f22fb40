# GSR on AirUSA, tuned on validation. `dataset.transform none` gives the same GCN without it.
dataset:
  format: Benchmark
  name: AirUSA
  split_mode: random
  split: [0.1, 0.2, 0.7]
  transform: gsr
gsr:
  view_weights: [1.0, 1.5, 0.0, 0.5]  # features, deepwalk, diffusion, lsa
  add_ratio: 2.0
  added_weight: 0.3
  remove_ratio: 0.0
  lsa_rank: 8
  scaling: unit
  finetune: true
model:
  type: gcn
gcn:
  scaling: unit
  input_dropout: 0.2
gnn:
  layer_type: gcnconv
  layers_mp: 3
  dim_inner: 64
  dropout: 0.5
train:
  eval_period: 4
optim:
  optimizer: fused_adam
  scheduler: none
  base_lr: 0.02
  weight_decay: 1.0e-5
  max_epoch: 100
