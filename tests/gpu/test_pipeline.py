"""`s3gcl fit`, `s3gcl refine` and the estimators give the same results on a GPU as on the CPU."""

import numpy as np
import pandas as pd
import pytest

from s3gcl_plugin import S3GCLRegressor
from s3gcl_plugin.cli.s3gcl import main

pytestmark = pytest.mark.gpu


def run_command(*arguments):
    main([str(argument) for argument in arguments], standalone_mode=False)


@pytest.mark.parametrize("transform", ["none", "gsr"])
def test_fitted_model_predicts_like_the_cpu_model(
    run_on_both_devices, graph_directory, node_table, tmp_path, transform
):
    expected = node_table["label"]
    is_held_out = node_table.index % 3 == 0
    node_table.assign(label=expected.mask(is_held_out)).to_csv(
        graph_directory / "nodes.csv", index=False
    )

    def compute_accuracy(accelerator):
        model_directory = tmp_path / f"model_{accelerator}"
        output_path = tmp_path / f"predictions_{accelerator}.csv"
        overrides = ["accelerator", accelerator, "dataset.transform", transform]
        run_command("fit", "--graph", graph_directory, "--out", model_directory, *overrides)
        run_command("predict", model_directory, "--graph", graph_directory, "--out", output_path)
        is_correct = pd.read_csv(output_path)["prediction"] == expected
        return is_correct[is_held_out].mean()

    cpu_accuracy, gpu_accuracy = run_on_both_devices(compute_accuracy)
    assert cpu_accuracy > 0.9
    assert gpu_accuracy == pytest.approx(cpu_accuracy, abs=0.03)


def test_regressor_scores_like_the_cpu_regressor(run_on_both_devices, node_table, edge_table):
    nodes = node_table.drop(columns="label")
    target = 50 + 10 * nodes["feature_0"].to_numpy()
    is_held_out = nodes.index % 3 == 0

    def compute_mean_error(accelerator):
        regressor = S3GCLRegressor(settings={"accelerator": accelerator}, compare=False)
        regressor.fit(nodes, np.where(is_held_out, np.nan, target), edges=edge_table)
        errors = np.abs(regressor.predict(nodes) - target)
        return errors[is_held_out].mean()

    cpu_error, gpu_error = run_on_both_devices(compute_mean_error)
    assert cpu_error < 1
    assert gpu_error == pytest.approx(cpu_error, abs=0.3)


def test_refine_edits_like_the_cpu(run_on_both_devices, graph_directory, node_table, tmp_path):
    labels = node_table["label"].to_numpy()

    def refine_graph(accelerator):
        output_path = tmp_path / f"edges_{accelerator}.csv"
        overrides = ["accelerator", accelerator, "gsr.add_ratio", 0.5, "gsr.remove_ratio", 0.1]
        run_command("refine", "--graph", graph_directory, "--out", output_path, *overrides)
        return pd.read_csv(output_path)

    def compute_added_edge_homophily(edges):
        added = edges[edges["status"] == "added"]
        return (labels[added["source"]] == labels[added["target"]]).mean()

    cpu_edges, gpu_edges = run_on_both_devices(refine_graph)
    assert gpu_edges["status"].value_counts().equals(cpu_edges["status"].value_counts())
    cpu_homophily = compute_added_edge_homophily(cpu_edges)
    assert cpu_homophily > 0.9
    assert compute_added_edge_homophily(gpu_edges) == pytest.approx(cpu_homophily, abs=0.03)
