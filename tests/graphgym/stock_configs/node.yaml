# The keys of PyG's node examples, with a two-part split.
dataset:
  format: PyG
  name: Karate
  task: node
  task_type: classification
  transductive: true
  split: [0.7, 0.3]
  transform: none
  node_encoder: false
  node_encoder_name: Unused
train: {batch_size: 64, eval_period: 2, ckpt_period: 50, sampler: full_batch}
model: {type: gnn, loss_fun: cross_entropy, edge_decoding: dot, graph_pooling: add}
gnn:
  {layers_pre_mp: 1, layers_mp: 2, layers_post_mp: 1, dim_inner: 12, layer_type: generalconv,
   stage_type: stack, batchnorm: true, act: prelu, dropout: 0.1, agg: add, normalize_adj: false}
optim: {optimizer: adam, base_lr: 0.02, max_epoch: 6}
