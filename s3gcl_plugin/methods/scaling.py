"""The rules by which each kind of network chooses a :class:`FeatureScaler` for its features."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.nn.feature_scaler import FeatureScaler
from s3gcl_plugin.tensors.blocks import Block
from s3gcl_plugin.tensors.columns import is_bag_of_words, is_mostly_zero
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix

GCN_SCALINGS = ("auto", "none", "unit", "sum", "balanced")
"""The values of `gcn.scaling` and `gsr.scaling`."""

_MIN_TFIDF_NODES = 1000  # with fewer nodes, document frequencies are mostly noise


def fit_mlp_scaler(
    x: Features, scaling: str, blocks: Sequence[Block] = (), min_tfidf_nodes: int = _MIN_TFIDF_NODES
) -> FeatureScaler:
    """Return the scaler that `s3gcl.scaling` names, fitted on `x` [N, F].

    `auto` applies tf-idf to word counts if there are at least `min_tfidf_nodes` nodes.
    """
    scaler = FeatureScaler(x.shape[1]).to(x.device)
    if scaling != "auto":
        return scaler.fit(x, scaling)
    block_kinds = [block.kind for block in blocks]
    if block_kinds not in ([], ["columns"]):
        return scaler.fit_blocks(x, blocks)
    if not is_bag_of_words(x):
        return scaler.fit(x, "standard")
    return scaler.fit(x, "tfidf" if len(x) >= min_tfidf_nodes else "unit")


def scale_for_gcn(x: Features, scaling: str) -> Features:
    """Return `x` [N, F] after one of `GCN_SCALINGS`.

    `balanced` is the tf-idf of log counts if most entries are zero, with weight 0 for a word that
    every node has. `auto` does not change word counts. Both take the z-scores of other features.
    """
    if scaling == "none" or (scaling == "auto" and is_bag_of_words(x)):
        return x
    if scaling == "sum":
        return _normalize_l1(x)
    if scaling == "balanced" and is_mostly_zero(x):
        x = _compute_log_counts(x)
        scaling = "tfidf"
    elif scaling != "unit":
        scaling = "z_scores"
    scaler = FeatureScaler(x.shape[1]).to(x.device)
    scaler.fit(x, scaling, idf_offset=0)
    return scaler(x)


def _normalize_l1(x: Features) -> Features:
    if isinstance(x, Tensor):
        return F.normalize(x, p=1)
    magnitudes = x.with_values(x.values.abs()).normalize_row_sums()
    return x.with_values(magnitudes.values.copysign(x.values))


def _compute_log_counts(x: Features) -> Features:
    counts = x.values if isinstance(x, SparseMatrix) else x
    log_counts = counts.abs().log1p().copysign(counts)
    return x.with_values(log_counts) if isinstance(x, SparseMatrix) else log_counts
