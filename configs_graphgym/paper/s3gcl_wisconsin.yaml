# S3GCL on Wisconsin as its authors' code runs it.
# Where the paper's appendix differs from that code, as in the optimiser, this follows the code.
tensorboard_each_run: true
dataset:
  format: Benchmark
  name: Wisconsin
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: s3gcl
s3gcl:
  scaling: none
  hidden_channels: 2048
  out_channels: 2048
  skip_channels: 0
  input_dropout: 0.0
  last_layer: trained
  projector: true
  order: 6
  propagation: each_step
  rank: 0
  view_dropout: 0.5
  alpha: 0.0
  temperature: 0.5
  positive_hops: 1
  k: 20
  negatives: 0
  skip_positives: true
  readout: mlp
  batch_size: 0
  precision: fp32
train:
  eval_period: 200
optim:
  optimizer: adam
  scheduler: none
  base_lr: 0.0005
  weight_decay: 0.000001
  max_epoch: 200
