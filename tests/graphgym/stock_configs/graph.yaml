# The keys of PyG's graph example.
dataset:
  format: OGB
  name: ogbg-molhiv
  task: graph
  task_type: classification
  node_encoder: true
  node_encoder_name: Atom
  edge_encoder: true
  edge_encoder_name: Bond
train: {batch_size: 13, eval_period: 1, sampler: full_batch}
model: {type: gnn, loss_fun: cross_entropy, graph_pooling: add}
gnn: {layers_pre_mp: 1, layers_mp: 1, layers_post_mp: 2, dim_inner: 12, act: prelu, agg: mean}
optim: {optimizer: adam, base_lr: 0.02, max_epoch: 4}
