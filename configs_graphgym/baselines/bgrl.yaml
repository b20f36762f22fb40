# BGRL with its authors' encoder and augmentations for AmazonPhoto. They train for 10,000 epochs
# at a learning rate of 0.0001. This config has a twentieth of the epochs, and a higher rate.
dataset:
  format: Benchmark
  name: Cora
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: bgrl
gnn:
  layer_type: gcnconv
  layers_mp: 2
  dim_inner: 128
  hidden_ratio: 2
  act: prelu
  batchnorm: true
  l2norm: false
bgrl:
  predictor_channels: 512
  momentum: 0.99
  drop_edges: [0.4, 0.1]
  drop_features: [0.1, 0.2]
train:
  eval_period: 100
optim:
  optimizer: fused_adam
  base_lr: 0.001
  weight_decay: 0.00001
  max_epoch: 500
