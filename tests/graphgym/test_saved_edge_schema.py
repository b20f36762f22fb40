"""The model of a run remembers how the run's edges were read."""

import pandas as pd
import torch

from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.pipeline.serving.model import Model
from s3gcl_plugin.tables.edge_schema import EdgeSchema


def test_a_run_on_files_saves_their_edge_columns(run, tmp_path):
    graph = sample_csbm(CSBMOptions(200, 16))
    directory = tmp_path / "data/payments"
    directory.mkdir(parents=True)
    nodes = pd.DataFrame(graph.x.numpy()).add_prefix("f").assign(label=graph.y)
    nodes.to_csv(directory / "nodes.csv", index_label="id")
    edges = pd.DataFrame(graph.edge_index.T.numpy(), columns=["payer", "payee"])
    edges.assign(amount=1e6 + edges.index).to_csv(directory / "edges.csv", index=False)
    results = run({"dataset.format": "Files", "dataset.name": "payments", "files.weight": "amount"})
    schema = Model.load(results.directory / "0/model").edge_schema
    assert schema == EdgeSchema("payer", "payee", "amount", is_weighted=True)


def test_a_run_on_a_data_set_saves_whether_it_had_weights(run):
    graph = sample_csbm(CSBMOptions(200, 16))
    graph.edge_weight = torch.linspace(1, 2, graph.num_edges)
    results = run({}, graph=graph)
    assert Model.load(results.directory / "0/model").edge_schema == EdgeSchema(is_weighted=True)
