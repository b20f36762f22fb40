# GSR's untuned defaults, for any graph. Set dataset.format, dataset.name and dataset.dir.
dataset:
  format: Benchmark
  name: Cora
  split_mode: random
  split: [0.6, 0.2, 0.2]
  transform: gsr
gsr:
  view_weights: []  # automatic: label-free view weighting
  add_ratio: -1.0  # automatic: selected on the training and validation labels, and may be 0
  remove_ratio: -1.0  # automatic: likewise
model:
  type: gcn
gcn:
  scaling: auto
  input_dropout: 0.5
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
