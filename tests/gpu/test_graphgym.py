"""A `graphgym` run scores the same on a GPU as on the CPU.

The devices draw different random numbers, so the tests compare metrics and not weights.
"""

import json

import pandas as pd
import pytest

from s3gcl_plugin import S3GCLEstimator
from s3gcl_plugin.cli.graphgym import main

pytestmark = pytest.mark.gpu

METRIC_TOLERANCE = 0.05
LINK_TASK = {"dataset.task": "link_pred", "dataset.split": [0.8, 0.1, 0.1]}


@pytest.fixture
def run_experiment(run_on_both_devices, graph_directory, tmp_path):
    """Run a config on the CPU and on the GPU, and return the two run directories."""

    def run_experiment(config, overrides):
        def run_command(accelerator):
            output_directory = tmp_path / f"results_{accelerator}"
            settings = {
                "accelerator": accelerator,
                "out_dir": output_directory,
                "dataset.format": "Files",
                "dataset.dir": graph_directory,
                "dataset.name": ".",
                "gsr.cache_dir": tmp_path / f"cache_{accelerator}",
                "optim.max_epoch": 10,
                "train.eval_period": 5,
                **overrides,
            }
            arguments = [str(word) for setting in settings.items() for word in setting]
            main(["--traceback", "--cfg", config, *arguments], standalone_mode=False)
            (run_directory,) = output_directory.glob("*/0")
            return run_directory

        return run_on_both_devices(run_command)

    return run_experiment


def read_test_metrics(run_directory):
    return json.loads((run_directory.parent / "agg/test/best.json").read_text())


def assert_metric_matches(cpu_directory, gpu_directory, metric):
    cpu_value = read_test_metrics(cpu_directory)[metric]
    gpu_value = read_test_metrics(gpu_directory)[metric]
    assert cpu_value > 0.85
    assert gpu_value == pytest.approx(cpu_value, abs=METRIC_TOLERANCE)


@pytest.mark.parametrize(
    "overrides",
    [
        pytest.param({}, id="full_batch"),
        pytest.param({"s3gcl.precision": "fp32"}, id="fp32"),
        pytest.param({"s3gcl.batch_size": 128}, id="mini_batch"),
        pytest.param({"s3gcl.readout": "graph"}, id="graph_readout"),
        pytest.param({"probe.cold_start": True}, id="cold_start"),
        pytest.param({"probe.head": "blend"}, id="stacking_ensemble"),
        pytest.param(
            {"s3gcl.propagation": "each_step", "s3gcl.last_layer": "trained"}, id="published_method"
        ),
    ],
)
def test_s3gcl_matches_the_cpu_and_saves_a_model_for_the_cpu(
    run_experiment, overrides, node_table, edge_table
):
    overrides = overrides | {"output.predictions": True, "output.embeddings": True}
    cpu_directory, gpu_directory = run_experiment("s3gcl_csbm", overrides)
    assert_metric_matches(cpu_directory, gpu_directory, "accuracy")

    estimator = S3GCLEstimator.load(gpu_directory / "model")
    predictions = estimator.predict(node_table.drop(columns="label"), edges=edge_table)
    gpu_predictions = pd.read_csv(gpu_directory / "predictions.csv")["prediction"]
    assert all(tensor.is_cpu for tensor in estimator.model_.state_dict().values())
    assert (predictions == gpu_predictions).mean() > 0.97


@pytest.mark.parametrize(
    "overrides",
    [
        pytest.param({}, id="dot_product"),
        pytest.param({"probe.head": "blend"}, id="stacking_ensemble"),
        pytest.param({"model.type": "gnn", "gnn.layer_type": "gcnconv"}, id="stock_gnn"),
    ],
)
def test_link_prediction_matches_the_cpu(run_experiment, overrides):
    cpu_directory, gpu_directory = run_experiment("s3gcl_csbm", LINK_TASK | overrides)
    assert_metric_matches(cpu_directory, gpu_directory, "auc")


@pytest.mark.parametrize("baseline", ["raw", "smoothed", "dgi", "grace", "bgrl", "gcn"])
def test_baseline_matches_the_cpu(run_experiment, baseline):
    cpu_directory, gpu_directory = run_experiment(f"baselines/{baseline}", {})
    assert_metric_matches(cpu_directory, gpu_directory, "accuracy")


@pytest.mark.parametrize(
    "overrides",
    [
        pytest.param({}, id="automatic_ratio"),
        pytest.param(
            {"gsr.add_ratio": 0.5, "gsr.remove_ratio": 0.1, "gsr.finetune": True}, id="fine_tuning"
        ),
        pytest.param({"gsr.add_ratio": 0.5, "gsr.selection": "global"}, id="global_selection"),
    ],
)
def test_gsr_with_the_gcn_matches_the_cpu(run_experiment, overrides):
    cpu_directory, gpu_directory = run_experiment("gsr_default", overrides | {"gsr.steps": 5})
    assert_metric_matches(cpu_directory, gpu_directory, "accuracy")
