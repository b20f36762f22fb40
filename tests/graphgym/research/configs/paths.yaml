metric_best: ap
num_threads: 1
accelerator: cpu
tensorboard_agg: false
notes: {author: nobody}
dataset: {format: Lab-Paths, task: graph, task_type: classification_multilabel, transductive: false}
walks: {kernel: {max_length: 3}}
model: {type: lab_net}
gnn: {layer_type: Lab+Layer}
train: {eval_period: 2, ckpt_period: 2}
optim: {optimizer: lab_adamw, scheduler: lab_plateau, base_lr: 0.1, weight_decay: 1e-5, max_epoch: 8}
