# GSR on ogbn-arxiv. These settings are a starting point: they were neither tuned nor measured.
dataset:
  format: Benchmark
  name: ogbn-arxiv
  split_mode: standard
  transform: gsr
gsr:
  view_weights: [1.0, 0.5, 1.0, 0.5]  # features, deepwalk, diffusion, lsa
  add_ratio: 0.25
  remove_ratio: 0.0
  diffusion_rank: 32
  steps: 200
  batch_size: 4096
  finetune: true
model:
  type: gcn
gcn:
  scaling: balanced
  input_dropout: 0.0
gnn:
  layer_type: gcnconv
  layers_mp: 3
  dim_inner: 64
  dropout: 0.3
train:
  eval_period: 10
optim:
  optimizer: fused_adam
  scheduler: none
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 500
