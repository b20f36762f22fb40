"""Each node's most similar nodes, and its most probable missing links, as tables."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import TYPE_CHECKING

import pyarrow as pa
import torch
import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.errors import InputError, format_argument
from s3gcl_plugin.graph.knn import build_search_with_recall, remove_self_matches
from s3gcl_plugin.graph.svd import compute_singular_vectors
from s3gcl_plugin.pipeline.serving.inference import read_whole_graph, stream_embeddings
from s3gcl_plugin.pipeline.serving.model import Model
from s3gcl_plugin.progress import progress_logger
from s3gcl_plugin.tables.parsing.ids import Ids
from s3gcl_plugin.tables.sources.query_source import QuerySource
from s3gcl_plugin.tensors.normalization import normalize_rows
from s3gcl_plugin.tensors.randomness import use_seed
from s3gcl_plugin.tensors.sparse import Features

if TYPE_CHECKING:
    from s3gcl_plugin.pipeline.links.predictor import Recalls

MAX_PAIRS = 200_000_000
"""The maximum number of rows of a result."""
_MIN_SAMPLE_RECALL = 0.965  # so that the recall over all nodes is at least 0.95
_PAIR_CHUNK_SIZE = 2**19
_FEATURE_RANK = 256


def find_similar_nodes(model: Model, source: QuerySource, top: int) -> Iterator[pa.Table]:
    """Return the `top` nearest nodes of each query node by cosine similarity, in batches."""
    _check_top(top)
    ids, z = _compute_unit_embeddings(model, source)
    top = _clamp_top(top, source)
    query_index = torch.from_numpy(source.query_index)
    query_z = z if source.query is None else z[query_index]
    graph_z = z[: source.num_graph_nodes]
    progress_logger.info("Building the index.")
    search = build_search_with_recall(graph_z, top + 1, query_z, _MIN_SAMPLE_RECALL)

    def search_batches() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for nodes in query_index.split(max(_PAIR_CHUNK_SIZE // top, 1)):
            scores, targets = search(z[nodes])
            if top == len(graph_z):  # a cold-start node keeps every match, so it drops the padding
                scores = F.pad(scores, (0, 1), value=-1)
                targets = F.pad(targets, (0, 1), value=-1)
            scores, targets = remove_self_matches(scores, targets, nodes)
            yield nodes, targets, scores.clamp_(-1, 1)

    return _build_pair_tables(ids, search_batches(), len(query_index))


def predict_links(
    model: Model, source: QuerySource, top: int
) -> tuple[Iterator[pa.Table], Recalls | None]:
    """Return the `top` most probable links of each query node, in batches, and the recalls."""
    from s3gcl_plugin.pipeline.links.predictor import LinkPredictor  # `similar` needs no SciPy

    _check_top(top)
    if not source.has_edges:
        raise InputError(f"Links are learned from the known ones. Give {format_argument('edges')}.")
    ids, edges, views = _read_edges_and_views(model, source)
    if not edges.size(1):
        raise InputError(
            "Links are learned from edges between different nodes, and there are none."
        )
    top = _clamp_top(top, source)
    query_index = torch.from_numpy(source.query_index)
    target_mask = torch.arange(len(ids)) < source.num_graph_nodes
    predictor = LinkPredictor(edges, views, target_mask)
    batches = predictor.predict(query_index, top)
    return _build_pair_tables(ids, batches, len(query_index)), predictor.recalls


def _compute_unit_embeddings(model: Model, source: QuerySource) -> tuple[Ids, Tensor]:
    id_batches = []
    z_batches = []
    for ids, embeddings in stream_embeddings(model, source):
        z = torch.from_numpy(embeddings)
        id_batches.append(ids)
        z_batches.append(F.normalize(z, out=z))
    return Ids.join(id_batches), torch.cat(z_batches)


def _read_edges_and_views(model: Model, source: QuerySource) -> tuple[Ids, Tensor, list[Tensor]]:
    """Return the node ids, each undirected edge once, and a view of the features if any exist."""
    required_inputs = () if model.is_structural else {"x"}
    ids, node_inputs = read_whole_graph(model, source, required_inputs)
    graph = node_inputs.graph
    views = [_compute_feature_view(model, graph.x)] if graph.has_features else []
    return ids, graph.edges, views


@torch.no_grad()
def _compute_feature_view(model: Model, x: Features) -> Tensor:
    """Return the embedding's skip channels. The MLP's channels would leak the held-out edges."""
    scaled_x = model.encoder.scaler(model.select_encoder_features(x))
    projection = model.encoder.skip
    if not projection.size(1):
        with use_seed(0):
            projection = compute_singular_vectors(scaled_x, _FEATURE_RANK)
    return normalize_rows(scaled_x @ projection)


def _check_top(top: int) -> None:
    if not isinstance(top, Integral) or top < 1:
        raise InputError(f"{format_argument('top', top)} must be an integer of at least 1.")


def _clamp_top(top: int, source: QuerySource) -> int:
    """Return `top`, limited to the graph's size. Raise an error if the result is too large."""
    top = min(int(top), source.num_graph_nodes)
    num_queries = len(source.query_index)
    if top * num_queries > MAX_PAIRS:
        raise InputError(
            f"{top:,} targets for each of {num_queries:,} nodes exceed the limit of {MAX_PAIRS:,} "
            f"pairs. Lower {format_argument('top')}, or select fewer nodes with "
            f"{format_argument('query')}."
        )
    return top


def _build_pair_tables(
    ids: Ids, batches: Iterable[tuple[Tensor, Tensor, Tensor]], num_queries: int
) -> Iterator[pa.Table]:
    """Yield a table for each batch of sources [B], and targets and scores [B, K]."""
    num_completed = 0
    for sources, targets, scores in batches:
        pair_mask = targets >= 0
        source_index = sources[:, None].expand_as(targets)[pair_mask]
        columns = {
            "source": ids.values.take(source_index.numpy()),
            "target": ids.values.take(targets[pair_mask].numpy()),
            "score": scores[pair_mask].numpy(),
        }
        yield pa.table(columns)
        num_completed += len(sources)
        progress_logger.info(f"Ranked the targets of {num_completed:,} of {num_queries:,} nodes.")
