# The keys of PyG's link example.
dataset: {format: OGB, name: ogbl-collab, task: link_pred, task_type: classification}
train: {batch_size: 64, eval_period: 5, sampler: full_batch}
model: {type: gnn, loss_fun: cross_entropy, edge_decoding: dot}
gnn: {layers_pre_mp: 1, layers_mp: 2, dim_inner: 12, layer_type: gcnconv, act: prelu, agg: mean}
optim: {optimizer: adam, base_lr: 0.02, max_epoch: 10}
