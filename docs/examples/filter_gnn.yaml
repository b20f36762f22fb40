# A stock, supervised GraphGym design with S3GCL's parts, on a heterophilic CSBM graph.
dataset:
  format: CSBM
  split: [0.6, 0.2, 0.2]
  node_encoder: true
  node_encoder_name: s3gcl_mlp
csbm:
  num_nodes: 1000
  num_features: 32
  homophily: 0.1
gnn:
  layer_type: cheb_high
  layers_mp: 1
  dim_inner: 32
s3gcl:
  hidden_channels: 64
  order: 4
optim:
  max_epoch: 40
