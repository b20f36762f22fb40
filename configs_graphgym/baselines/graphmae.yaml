# GraphMAE with its authors' encoder and masking for Cora. They train for 1,500 epochs at a learning
# rate of 0.001, with a weight decay of 0.0002. This config has 100 epochs, a higher rate and no decay.
dataset:
  format: Benchmark
  name: Cora
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: graphmae
gnn:
  layer_type: gatconv
  layers_mp: 2
  dim_inner: 512
  att_heads: 4
  act: prelu
  dropout: 0.2
  batchnorm: false
  l2norm: false
graphmae:
  mask_rate: 0.5
  replace_rate: 0.05
  gamma: 3.0
train:
  eval_period: 100
optim:
  optimizer: fused_adam
  scheduler: cos
  base_lr: 0.002
  weight_decay: 0.0
  max_epoch: 100
