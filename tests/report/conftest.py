import pandas as pd
import pytest

from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.run.experiment import run_experiment

BASE_SETTINGS = {
    "dataset.format": "CSBM",
    "csbm.num_nodes": 80,
    "csbm.num_features": 12,
    "s3gcl.hidden_channels": 8,
    "s3gcl.out_channels": 8,
    "s3gcl.skip_channels": 8,
    "optim.max_epoch": 4,
    "train.eval_period": 2,
    "train.enable_ckpt": False,
    "num_threads": 1,
    "tensorboard_agg": False,
    "tensorboard_each_run": False,
}


@pytest.fixture(scope="session")
def create_results(tmp_path_factory):
    """Run `s3gcl_default` on a small graph, and return the results directory."""

    def create_results(overrides=(), name="tiny", repeat=1):
        output_directory = tmp_path_factory.mktemp("results")
        directories = {"out_dir": output_directory, "dataset.dir": tmp_path_factory.mktemp("data")}
        load_config("s3gcl_default", BASE_SETTINGS | directories | dict(overrides))
        run_experiment(name, repeat)
        return output_directory / name

    return create_results


@pytest.fixture(scope="session")
def markup_class_names():
    """Class names with HTML, TeX, a non-Latin character and a control character."""
    return ["<img src=x onerror=alert(1)>", r"$\frac{$ & $5", "_猫\x07cat"]


@pytest.fixture(scope="session")
def markup_results(create_results, tmp_path_factory, markup_class_names):
    """The results of two runs with GSR, whose names and labels contain HTML and TeX."""
    graph = sample_csbm(CSBMOptions(num_nodes=90, num_features=12))
    labels = graph.y.clone()
    labels[::3] = 2
    nodes = pd.DataFrame(graph.x.numpy()).add_prefix("f")
    nodes["label"] = [markup_class_names[class_index] for class_index in labels]
    edges = pd.DataFrame(graph.edge_index.T.numpy(), columns=["source", "target"])

    directory = tmp_path_factory.mktemp("tables") / "<u>graph"
    directory.mkdir()
    nodes.to_csv(directory / "nodes.csv", index_label="id")
    edges.to_csv(directory / "edges.csv", index=False)
    overrides = {
        "dataset.format": "Files",
        "dataset.dir": directory.parent,
        "dataset.name": directory.name,
        "dataset.transform": "gsr",
        "gsr.add_ratio": 0.2,
        "gsr.remove_ratio": 0.1,
        "gsr.steps": 1,
    }
    return create_results(overrides, name="<script>run", repeat=2)
