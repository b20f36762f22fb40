"""The sections that reload the graph, so that training computes nothing for them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch_geometric.data import Data

from s3gcl_plugin.datasets.splits import concat_node_attribute
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.run.replay import reload_graph
from s3gcl_plugin.pipeline.serving.model import Model
from s3gcl_plugin.report.baselines import MAX_FEATURES, REDUCED_RANK, evaluate_baselines
from s3gcl_plugin.report.embeddings import (
    compute_pair_similarities,
    compute_tsne,
    read_embeddings,
    sample_tsne_nodes,
)
from s3gcl_plugin.report.experiment import Experiment, Run
from s3gcl_plugin.report.metrics import ACCURACY
from s3gcl_plugin.report.plots import BarChart, plot_bars, plot_nodes, plot_similarities
from s3gcl_plugin.report.results_sections import build_filter_section
from s3gcl_plugin.report.section import Section
from s3gcl_plugin.report.spectrum import estimate_eigenvalue_histogram

_TSNE_TITLE = "t-SNE of the embeddings"
_SPLIT_NAMES = {"val": "validation", "test": "test"}


def build_graph_sections(experiment: Experiment, data_directory: Path | None) -> Iterator[Section]:
    """Yield the sections that apply to the first run, and a warning for each failed load."""
    run = experiment.runs[0]
    graph = None
    if experiment.settings["dataset.task"] == "node":
        try:
            graph = reload_graph(experiment.config, run.seed, data_directory)
        except (InputError, OSError) as error:
            text = f"The plots that need it are omitted. {error} If it has moved, pass --data-dir."
            yield Section("The data could not be loaded", text, is_warning=True)

    has_accuracy = ACCURACY.key in run.best.get("val", {})
    if graph is not None and _has_class_labels(graph) and has_accuracy:
        yield _build_baseline_section(experiment, graph)
    if run.summary.get("filter_responses"):
        histogram = None if graph is None else estimate_eigenvalue_histogram(graph)
        yield build_filter_section(experiment, histogram)
    if graph is not None:
        yield from _build_embedding_sections(run, graph)


def _build_baseline_section(experiment: Experiment, graph: Data) -> Section:
    run = experiment.runs[0]
    results = evaluate_baselines(graph)
    results[f"This run: {experiment.settings['model.type']}"] = run.best
    metric = experiment.metric
    if any(metric.key not in result["val"] for result in results.values()):
        metric = ACCURACY

    charts = []
    for split, split_name in _SPLIT_NAMES.items():
        if split in run.best:
            values = {name: result[split][metric.key] for name, result in results.items()}
            charts.append(BarChart(f"{metric.label}, {split_name}", values, ".1%"))

    text = (
        f"Baselines without training, on the split of the run with seed {run.seed}. The features "
        "are classified by the same linear probe as embeddings."
    )
    if graph.num_features > MAX_FEATURES:
        text += f" They are first projected onto their {REDUCED_RANK:,} leading singular vectors."
    return Section("Baselines", text, plot_bars(charts))


def _build_embedding_sections(run: Run, graph: Data) -> Iterator[Section]:
    model_directory = run.directory / "model"
    table_path = next(run.directory.glob("embeddings.*"), None)
    # A self-supervised method without filters has this key too, with an empty value.
    is_self_supervised = "filter_responses" in run.summary
    if model_directory.exists():
        yield from _build_model_sections(model_directory, graph)
    elif table_path is not None:
        yield _build_table_tsne_section(table_path, graph)
    elif is_self_supervised:
        yield Section(_TSNE_TITLE, "To plot it, run again with output.embeddings True.")


def _build_model_sections(model_directory: Path, graph: Data) -> Iterator[Section]:
    try:
        model = _load_model(model_directory, graph)
    except InputError as error:
        yield Section("The embeddings could not be plotted", str(error), is_warning=True)
        return
    yield _build_model_tsne_section(model, graph)
    text = (
        "The cosine similarity of sampled pairs of nodes. On a homophilic graph, the embeddings of "
        "neighbours should be far more similar than those of random pairs."
    )
    similarities = compute_pair_similarities(model.encoder, graph)
    yield Section("Similarity", text, plot_similarities(similarities))


def _load_model(model_directory: Path, graph: Data) -> Model:
    model = Model.load(model_directory)
    if model.in_channels != graph.num_features:
        raise InputError(
            f"The data has changed: it has {graph.num_features} features, and the model was "
            f"trained on {model.in_channels}."
        )
    return model


def _build_model_tsne_section(model: Model, graph: Data) -> Section:
    node_index = sample_tsne_nodes(graph.num_nodes)
    z = model.encoder.embed(graph.x[node_index].float())
    labels = _get_labels(graph)[: graph.num_nodes]
    note = ""
    if model.readout.needs_graph:
        note = " The classifier also reads each node's neighbourhood, which is not plotted."
    return _build_tsne_section(z, node_index, labels, model.classes, note)


def _build_table_tsne_section(table_path: Path, graph: Data) -> Section:
    labels = _get_labels(graph)
    if "cold_start_graph" in graph:  # the table's rows are in the original order of the nodes
        original_index = concat_node_attribute(graph, "original_index")
        labels = labels[original_index.argsort()]
    node_index = sample_tsne_nodes(len(labels))
    z = read_embeddings(table_path, node_index)
    class_names = graph.get("classes") or range(int(labels.max()) + 1)
    return _build_tsne_section(z, node_index, labels, class_names)


def _build_tsne_section(
    z: Tensor, node_index: Tensor, labels: Tensor, class_names: Sequence[object], note: str = ""
) -> Section:
    """Plot the embeddings `z` of the nodes at `node_index`. `labels` covers all nodes."""
    text = (
        f"A sample of {len(node_index):,} of {len(labels):,} nodes. Nearby points have similar "
        f"embeddings, but the distances between clusters are not meaningful.{note}"
    )
    figure = plot_nodes(compute_tsne(z), labels[node_index].numpy(), class_names)
    return Section(_TSNE_TITLE, text, figure)


def _has_class_labels(graph: Data) -> bool:
    return graph.y is not None and graph.y.dim() == 1 and not graph.y.is_floating_point()


def _get_labels(graph: Data) -> Tensor:
    """Return each node's class index, or -1 if there are no classes. Cold-start nodes are last."""
    if _has_class_labels(graph):
        return concat_node_attribute(graph, "y")
    num_nodes = len(concat_node_attribute(graph, "x"))
    return torch.full([num_nodes], -1)
