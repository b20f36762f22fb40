# Link prediction on Cora, with the split of PyG's autoencoder example. Tuned on validation.
dataset:
  format: Benchmark
  name: Cora
  task: link_pred
  split: [0.85, 0.05, 0.1]
model:
  type: s3gcl
probe:
  head: blend  # the learned ranking. `linear` is the embeddings' cosine similarity.
s3gcl:
  hidden_channels: 512
  out_channels: 64
  alpha: 1.0
  negatives: 256
train:
  eval_period: 15
optim:
  optimizer: fused_adam
  base_lr: 0.01
  weight_decay: 0.0
  max_epoch: 15
