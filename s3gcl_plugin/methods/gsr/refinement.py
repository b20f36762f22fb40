"""The steps from a graph to the edges that it should gain and lose. Each is seeded and cached."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph import selection
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.operators import compute_median_weight, simplify_edges
from s3gcl_plugin.methods.gsr.cache import Entry, load_or_build_entry
from s3gcl_plugin.methods.gsr.edit_ratio import (
    ADD_FRACTIONS,
    REMOVE_RATIOS,
    has_enough_labels,
    select_edit_counts,
)
from s3gcl_plugin.methods.gsr.editing import EdgeEdits
from s3gcl_plugin.methods.gsr.options import PRETRAINING_OPTIONS, GSROptions
from s3gcl_plugin.methods.gsr.pretraining import pretrain_encoders
from s3gcl_plugin.methods.gsr.view_weighting import NeighborScores, compute_neighbor_scores
from s3gcl_plugin.methods.gsr.views import View, check_views, get_builtin_views
from s3gcl_plugin.tensors.hashing import compute_digest
from s3gcl_plugin.tensors.memory import move_to_device, require_memory
from s3gcl_plugin.tensors.normalization import normalize_rows
from s3gcl_plugin.tensors.randomness import use_seed
from s3gcl_plugin.tensors.sparse import Features, choose_layout

_CACHE_VERSION = 6  # part of every cache key: increment it when a step's result changes
_BYTES_PER_ADDED_EDGE = 300
_MIN_COSINE_RANGE = 1e-3  # a smaller range is rounding error, which must not be amplified
_SELECTIONS = {
    "per_node": selection.select_nearest_non_edges,
    "global": selection.select_best_non_edges,
}

logger = logging.getLogger(__name__)


class Refinement:
    """The refinement of one graph. A step runs only if its result is needed.

    Args:
        data: A :class:`Graph` or a PyG `Data`. Only its features and edges are kept.
        options: The options.
        extra_views: Custom views, by name.
        device: The device of the computation. `None` is that of the features.
    """

    def __init__(
        self,
        data: Graph,
        options: GSROptions,
        extra_views: Mapping[str, View] | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        extra_views = extra_views or {}
        check_views(options, extra_views)
        self.options = options
        with torch.inference_mode(False):
            self.graph = _build_input_graph(data, device)
            self.edge_count = self.graph.edges.size(1)
        if not self.edge_count:
            raise InputError("GSR learns from a graph's edges, but this one has no edges.")
        self.device = self.graph.x.device
        self.builtin_views = get_builtin_views(options)
        # The cache cannot detect a change to a custom view's code. So the view always runs, and
        # its output is part of the cache key.
        self.extra_view_outputs = {
            name: self._compute_extra_view(name, view)
            for name, view in extra_views.items()
            if name in options.all_views
        }

    def compute_edits(self, y: Tensor | None = None, clip_additions: bool = False) -> EdgeEdits:
        """Return the edges to add and to remove.

        Args:
            y: The labels [N], with -1 or NaN for none. They choose how many edges to add and to
                remove, unless `add_ratio` and `remove_ratio` are set.
            clip_additions: If `add_ratio` exceeds the non-adjacent pairs, add them all instead of
                raising an error.
        """
        add_ratio = self.options.add_ratio
        remove_ratio = self.options.remove_ratio
        if y is not None and not has_enough_labels(y):
            y = None

        if add_ratio is not None:
            add_counts = [self._resolve_add_count(add_ratio, clip_additions)]
        elif y is None:
            add_counts = [self._resolve_add_count(self._neighbor_scores.choose_add_ratio())]
        else:
            edges_per_node = self.edge_count / self.graph.num_nodes
            max_ratio = self._neighbor_scores.choose_max_add_ratio(edges_per_node)
            max_count = self._resolve_add_count(max_ratio)
            add_counts = [round(fraction * max_count) for fraction in ADD_FRACTIONS]
        is_removal_selected = remove_ratio is None and y is not None
        remove_ratios = REMOVE_RATIOS if is_removal_selected else [remove_ratio or 0]
        remove_counts = [round(ratio * self.edge_count) for ratio in remove_ratios]

        edits = self._select_edits(add_counts[-1], remove_counts[-1])
        if y is not None and self.options.has_automatic_ratio:
            with use_seed(self.options.seed):
                add_count, remove_count = select_edit_counts(
                    self.graph, y.to(self.device), edits, add_counts, remove_counts
                )
            added = edits.added[:, :add_count]
            edits = replace(edits, added=added, removed=edits.removed[:, :remove_count])
        self._log_omitted_edits(edits, has_labels=y is not None)
        return edits

    def score_pairs(self, pairs: Tensor) -> Tensor:
        """Return the score of each of `pairs` [2, P], from 0 to 1."""
        z, offset = self._score_embedding
        scores = selection.score_pairs(z, pairs) - offset
        return scores.clamp_(0, 1)

    def get_first_layer(self) -> tuple[Tensor, Tensor]:
        """Return the first weight [F, dim] and bias [dim] of the `features` view's encoder."""
        index = self.options.views.index("features")
        results = self._pretraining_results
        return results[f"weight/{index}"], results[f"bias/{index}"]

    def _log_omitted_edits(self, edits: EdgeEdits, has_labels: bool) -> None:
        """Log why an automatic ratio is 0."""
        add_reason = (
            "the features' clusters are not significantly related to the graph, and there are no "
            "or too few labels"
        )
        remove_reason = "only labels can show that this helps, and there are no or too few"
        if has_labels:
            add_reason = "they do not significantly improve the prediction of the labels"
            remove_reason = "that does not significantly improve the prediction of the labels"
        if self.options.add_ratio is None and not edits.added.numel():
            logger.info(f"GSR adds no edges: {add_reason}. To add some anyway, set gsr.add_ratio.")
        if self.options.remove_ratio is None and not edits.removed.numel():
            logger.info(
                f"GSR removes no edges: {remove_reason}. To remove some anyway, set "
                "gsr.remove_ratio."
            )

    def _resolve_add_count(self, add_ratio: float, clip: bool = True) -> int:
        add_count = round(add_ratio * self.edge_count)
        non_edge_count = math.comb(self.graph.num_nodes, 2) - self.edge_count
        if add_count > non_edge_count and not clip:
            max_ratio = math.floor(1000 * non_edge_count / self.edge_count) / 1000
            raise InputError(
                f"gsr.add_ratio {add_ratio} asks for {add_count:,} new edges, but only "
                f"{non_edge_count:,} pairs of nodes have none. It can be {max_ratio} at most."
            )
        add_count = min(add_count, non_edge_count)
        required_bytes = add_count * _BYTES_PER_ADDED_EDGE
        job = f"Adding {add_count:,} edges"
        require_memory(required_bytes, self.device, job, "Lower gsr.add_ratio.")
        return add_count

    def _select_edits(self, add_count: int, remove_count: int) -> EdgeEdits:
        options = self.options
        edges = self.graph.edges
        no_edges = edges[:, :0]
        added_weight = options.added_weight * compute_median_weight(self.graph.weights)
        if add_count == remove_count == 0:
            return EdgeEdits(no_edges, no_edges, added_weight, self.graph.num_nodes)

        def select_edges() -> Entry:
            z, _ = self._score_embedding
            select_non_edges = _SELECTIONS[options.selection]
            added = select_non_edges(z, edges, add_count) if add_count else no_edges
            removed = selection.select_worst_edges(z, edges, remove_count)
            return {"added": added, "removed": removed}

        key = (
            self._pretraining_key,
            [self._compute_view_key(name) for name in options.fixed_views],
            self._view_weights,
            add_count,
            remove_count,
            options.selection,
        )
        entry = self._load_or_compute_step("edges", key, select_edges)
        return EdgeEdits(entry["added"], entry["removed"], added_weight, self.graph.num_nodes)

    @cached_property
    def _neighbor_scores(self) -> NeighborScores:
        def build_entry() -> Entry:
            return {"scores": compute_neighbor_scores(self.graph)}

        entry = self._load_or_compute_step("neighbor_scores", (), build_entry)
        scores = NeighborScores(*entry["scores"].tolist())
        logger.info(
            f"GSR's view weighting: graph neighbours score {scores.edges:.2f}, and feature "
            f"neighbours {scores.features:.2f}"
        )
        return scores

    @property
    def _view_weights(self) -> list[float]:
        weights = list(self.options.view_weights)
        if not weights:
            weights = self._neighbor_scores.choose_view_weights(self.options)
        return [weight / sum(weights) for weight in weights]

    @cached_property
    def _score_embedding(self) -> tuple[Tensor, float]:
        """Rows `z` and an `offset`, such that Σ β Norm(cosine) is `z[i] @ z[j] - offset`."""
        scaled_views = []
        offset = 0.0
        for index, weight in enumerate(self._view_weights):
            if weight > 0:
                z = normalize_rows(self._compute_view_embedding(index))
                min_cosine, max_cosine = selection.compute_score_range(z)
                scale = weight / max(max_cosine - min_cosine, _MIN_COSINE_RANGE)
                scaled_views.append(z * math.sqrt(scale))
                offset += min_cosine * scale
        return torch.cat(scaled_views, 1), offset

    def _compute_view_embedding(self, index: int) -> Tensor:
        if index < len(self.options.views):
            return self._pretraining_results[f"z/{index}"]
        name = self.options.all_views[index]

        def build_entry() -> Entry:
            return {"z": self._compute_view(name).to_dense()}

        entry = self._load_or_compute_step("view", self._compute_view_key(name), build_entry)
        return entry["z"]

    @cached_property
    def _pretraining_results(self) -> Entry:
        def build_entry() -> Entry:
            logger.info(f"GSR: pre-training on the views {', '.join(self.options.views)}")
            views = [self._compute_view(name) for name in self.options.views]
            results = pretrain_encoders(self.graph, views, self.options)
            entry: Entry = {}
            for index, (z, encoder) in enumerate(results):
                entry[f"z/{index}"] = z
                entry[f"weight/{index}"] = encoder.weights[0].detach()
                entry[f"bias/{index}"] = encoder.biases[0].detach()
            return entry

        return self._load_or_compute_step("encoders", self._pretraining_key, build_entry)

    @property
    def _pretraining_key(self) -> object:
        view_keys = [self._compute_view_key(name) for name in self.options.views]
        option_values = [getattr(self.options, name) for name in PRETRAINING_OPTIONS]
        return view_keys, option_values

    def _compute_view(self, name: str) -> Features:
        if name in self.extra_view_outputs:
            return self.extra_view_outputs[name]
        return self.builtin_views[name](self.graph)

    def _compute_view_key(self, name: str) -> object:
        if name in self.extra_view_outputs:
            return compute_digest(self.extra_view_outputs[name])
        return name, self.builtin_views[name].keywords

    def _compute_extra_view(self, name: str, view: View) -> Tensor:
        with use_seed(self.options.seed):
            output = view(self.graph)
        rows = output.to_dense().detach().to(self.device, torch.float32)
        if rows.dim() != 2 or len(rows) != self.graph.num_nodes or not rows.isfinite().all():
            raise InputError(
                f"The view '{name}' must give a row of finite numbers for each of "
                f"{self.graph.num_nodes} nodes. Its result has the shape {list(rows.shape)}."
            )
        return rows

    def _load_or_compute_step(
        self, kind: str, key: object, build_entry: Callable[[], Entry]
    ) -> Entry:
        # Pre-training needs gradients, even if the caller is in inference mode.
        with use_seed(self.options.seed), torch.inference_mode(False):
            if not self.options.cache_dir:
                return build_entry()
            digest = compute_digest(self._graph_key, kind, key)
            path = Path(self.options.cache_dir, f"{kind}-{digest[:32]}.safetensors")
            return load_or_build_entry(path.expanduser(), build_entry, self.device)

    @cached_property
    def _graph_key(self) -> str:
        graph = self.graph
        seed = self.options.seed
        return compute_digest(_CACHE_VERSION, seed, graph.x, graph.edges, graph.weights)


def _build_input_graph(data: Graph, device: torch.device | str | None) -> Graph:
    """Validate `data`, and return its features and simplified edges on `device`."""
    graph = Graph.from_raw_arrays(data.x, data.edge_index, data.edge_weight)
    x = choose_layout(move_to_device(graph.x, device or graph.x.device))
    if isinstance(x, Tensor) and x.is_inference():
        x = x.clone()  # autograd cannot save a tensor that was created in inference mode
    edge_index, edge_weight = simplify_edges(graph.edge_index, graph.edge_weight, graph.num_nodes)
    if edge_weight is not None:
        edge_weight = edge_weight.to(x.device)
    return Graph(x, edge_index.to(x.device), edge_weight)


def refine_graph(graph: Graph, options: GSROptions, y: Tensor | None = None) -> Graph:
    """Return `graph` with GSR's edits and simplified edges, given any training labels `y` [N]."""
    edits = Refinement(graph, options).compute_edits(y)
    edge_index, edge_weight = edits.edit_edges(graph.edge_index, graph.edge_weight)
    edge_index, edge_weight = simplify_edges(edge_index, edge_weight, graph.num_nodes)
    return replace(graph, edge_index=edge_index, edge_weight=edge_weight)
