"""Compares the accuracy of a GCN on the graph that GSR refined and on the original graph.

    python tests/benchmarks/gsr_accuracy.py DATA_DIR STUDY [GRAPH ...] [--split val] [--set K V ...]

Air-USA, BlogCatalog and Flickr are read from DATA_DIR/gsr/*.npz, which hold the paper's splits.
An attacked graph, such as attacked/cora_25, is read from that .npz file under DATA_DIR.
"""

import argparse
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

from s3gcl_plugin.graphgym.data.sources import load_source
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.run.experiment import run_experiment

STUDIES = ("tuned", "published", "default", "random_edges", "ablations", "label_rates")
NPZ_DATASET_NAMES = ("air_usa", "blogcatalog", "flickr")
ABLATIONS = ("no_inter_view", "random_init", "original_graph", "feature_view", "structure_view")
LABEL_RATES = (0.01, 0.03, 0.05, 0.1)
METHOD_OVERRIDES = {"GCN": {"dataset.transform": "none"}, "GSR": {}}


def list_variants(study, dataset_name):
    """Yield the title, the config and the overrides of each row of `study`."""
    tuned_config = f"gsr_{dataset_name.lower()}"
    if study == "ablations":
        for name in ABLATIONS:
            yield name, f"ablations/gsr_{name}", {}
    elif study == "label_rates":
        for rate in LABEL_RATES:
            split = {"dataset.split_mode": "random", "dataset.split": [rate, 0.2, 0.8 - rate]}
            for method, overrides in METHOD_OVERRIDES.items():
                yield f"{method} {rate:.0%}", tuned_config, overrides | split
    elif study == "random_edges":
        noise = {"dataset.split_mode": "standard", "perturb.add_ratio": 1.0}
        yield "GCN", "gsr_default", noise | {"dataset.transform": "perturb_edges"}
        yield "GSR", "gsr_default", noise | {"dataset.transform": ["perturb_edges", "gsr"]}
    else:
        configs = {
            "tuned": tuned_config,
            "published": f"paper/{tuned_config}",
            "default": "gsr_default",
        }
        for method, overrides in METHOD_OVERRIDES.items():
            yield method, configs[study], overrides


def build_dataset_settings(dataset_name, data_directory):
    if dataset_name in NPZ_DATASET_NAMES:
        dataset_name = f"gsr/{dataset_name}"
    elif not dataset_name.startswith("attacked/"):
        return {"dataset.dir": data_directory, "dataset.name": dataset_name}
    path = data_directory / f"{dataset_name}.npz"
    return {
        "dataset.dir": path.parent,
        "dataset.name": path.name,
        "dataset.format": "Files",
        "dataset.split_mode": "standard",
    }


def evaluate_config(config, settings, source, split):
    """Return the mean and the standard deviation of the score on `split`, in percent."""
    is_attacked = settings["dataset.dir"].name == "attacked"
    run_count = 5 if is_attacked or source.num_nodes > 5000 else 10
    with TemporaryDirectory() as output_directory:
        load_config(config, settings | {"out_dir": output_directory, "train.enable_ckpt": False})
        best = run_experiment("study", run_count, load=lambda: source).best[split]
    metric = "auc" if "auc" in best else "accuracy"
    return 100 * best[metric], 100 * best[f"{metric}_std"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("graphs", nargs="*", default=["Cora"])
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--set", nargs="*", default=[], help="KEY VALUE overrides")
    arguments = parser.parse_args()
    user_overrides = dict(batched(arguments.set, 2, strict=True))
    for dataset_name in arguments.graphs:
        settings = build_dataset_settings(dataset_name, arguments.data_dir) | user_overrides
        load_config("gsr_default", settings)
        source = load_source()
        for title, config, overrides in list_variants(arguments.study, dataset_name):
            mean, deviation = evaluate_config(config, settings | overrides, source, arguments.split)
            print(f"{dataset_name:12} {title:16} {mean:.1f} ± {deviation:.1f}", flush=True)


if __name__ == "__main__":
    main()
