# A short GRACE run on the CSBM of the S3GCL paper, for grids/csbm_homophily.
dataset:
  format: CSBM
  name: CSBM
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: grace
gnn:
  layer_type: gcnconv
  layers_mp: 2
  dim_inner: 64
  hidden_ratio: 2
  act: relu
  batchnorm: false
  l2norm: false
grace:
  projector_channels: 64
  encoder: free
train:
  eval_period: 10
optim:
  optimizer: fused_adam
  scheduler: none
  base_lr: 0.002
  weight_decay: 0.00001
  max_epoch: 40
