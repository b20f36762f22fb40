# S3GCL on Tolokers, tuned on validation.
tensorboard_each_run: true
dataset:
  format: Benchmark
  name: Tolokers
  split_mode: standard
model:
  type: s3gcl
s3gcl:
  readout: graph
  alpha: 0.0
  hidden_channels: 512
  out_channels: 256
  input_dropout: 0.0
  ridge: 0.0001
  temperature: 0.02
  k: 2
train:
  eval_period: 10
optim:
  optimizer: fused_adam
  base_lr: 0.02
  weight_decay: 0.0
  max_epoch: 10
