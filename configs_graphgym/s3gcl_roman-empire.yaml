# S3GCL on Roman-empire, tuned on validation. `s3gcl.readout mlp` is the paper's protocol.
tensorboard_each_run: true
dataset:
  format: Benchmark
  name: Roman-empire
  split_mode: random
  split: [0.6, 0.2, 0.2]
model:
  type: s3gcl
s3gcl:
  readout: graph
  alpha: 0.0
  out_channels: 512
  skip_channels: 300
  input_dropout: 0.0
  ridge: 0.001
  temperature: 0.1
  k: 1
train:
  eval_period: 2
optim:
  optimizer: fused_adam
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 2
