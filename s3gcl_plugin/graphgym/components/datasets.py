"""The `Benchmark` and `CSBM` formats, `perturb_edges`, and the loader for stock GraphGym."""

from dataclasses import dataclass
from pathlib import Path

from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.datasets.benchmarks import load_benchmark
from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.datasets.single_graph import SingleGraphDataset
from s3gcl_plugin.graphgym.data.graphs import apply_transform, build_run_graph, list_transform_names
from s3gcl_plugin.graphgym.data.sources import STOCK_RUNNER_LOADER, load_source
from s3gcl_plugin.graphgym.data.split_datasets import build_run_datasets
from s3gcl_plugin.graphgym.options import read_options
from s3gcl_plugin.graphgym.registry import REGISTRIES, Registry
from s3gcl_plugin.options import Options, automatic_option, option
from s3gcl_plugin.transforms import PerturbEdges


@dataclass(frozen=True)
class PerturbOptions(Options):
    """The options of `dataset.transform perturb_edges`, which adds and removes random edges."""

    group = "perturb"

    add_ratio: float = option(
        0.0, "The number of edges to add, as a ratio of the input's.", at_least=0
    )
    remove_ratio: float = option(
        0.0, "The number of edges to remove, as a ratio of the input's.", at_least=0, at_most=1
    )
    seed: int | None = automatic_option(
        int, "The perturbation's seed. By default it is that of the run.", at_least=0
    )


def register_components(registry: Registry) -> None:
    """Register the formats, their loader, and the perturbation."""
    registry.options(CSBMOptions)
    registry.options(PerturbOptions)
    registry.add("transform", "perturb_edges", _build_perturbation)
    registry.add("format", "Benchmark", load_benchmark)
    registry.add("format", "CSBM", _load_csbm)
    registry.add("loader", STOCK_RUNNER_LOADER, load_for_stock_runner)


def load_for_stock_runner(format_name: str, name: str, directory: str) -> InMemoryDataset | None:
    """Give PyG's own `main.py` the graph of its current run, split and transformed."""
    has_transform = any(step in REGISTRIES["transform"] for step in list_transform_names())
    is_transformed = cfg.dataset.task == "node" and has_transform
    if format_name not in REGISTRIES["format"] and not is_transformed:
        return None
    run = _infer_run_index()
    source = load_source()
    if cfg.dataset.task == "link_pred":
        split_graphs = [dataset[0] for dataset in build_run_datasets(source, run)]
        return SingleGraphDataset(_merge_link_splits(split_graphs))
    graph, _ = apply_transform(build_run_graph(source, run))
    return SingleGraphDataset(graph)


def _build_perturbation() -> PerturbEdges:
    options = read_options(PerturbOptions)
    seed = cfg.seed if options.seed is None else options.seed
    return PerturbEdges(options.add_ratio, options.remove_ratio, seed)


def _load_csbm(name: str, directory: Path) -> Data:
    return sample_csbm(read_options(CSBMOptions))


def _infer_run_index() -> int:
    """`main.py` passes no run index. It empties `out_dir`, and adds a directory for each run."""
    run_count = sum(path.name.isdigit() for path in Path(cfg.out_dir).glob("*"))
    return max(run_count - 1, 0)


def _merge_link_splits(split_graphs: list[Data]) -> Data:
    """`main.py` scores every split on one graph, so the training graph gets all the pairs."""
    train_graph, *held_out_graphs = split_graphs
    for graph in held_out_graphs:
        for key, value in graph:
            if key.startswith(("val", "test")):
                train_graph[key] = value
    return train_graph
