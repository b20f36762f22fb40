"""Evaluation of embeddings by k-means clustering."""

from typing import TYPE_CHECKING

import torch
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from torch import Tensor

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.evaluation.validation import validate_classes, validate_embeddings

if TYPE_CHECKING:
    from torch_geometric.data import Data

_KMEANS_RESTARTS = 10


def evaluate_clustering(
    z: Tensor, data: Data, *, mask: Tensor | None = None, seed: int = 0
) -> dict[str, float]:
    """Cluster node embeddings with k-means, and compare the clusters with the classes.

    All nodes are clustered, into as many clusters as there are classes, and the labelled nodes are
    scored. Of ten restarts, the one with the lowest inertia is kept. No mask of `data` is read.

    Args:
        z: The embeddings [N, D], which are clustered without normalisation.
        data: The graph, with classes `y` [N]. A negative class or NaN is a missing label.
        mask: If given, only the labelled nodes under this boolean mask [N] are scored.
        seed: The seed of k-means. The global random generators are not used.

    Returns:
        The normalised mutual information `nmi`, and the adjusted Rand index `ari`. Both are 1 if
        the clusters equal the classes, and near 0 for random clusters.

    Raises:
        InputError: `z` is not a finite matrix, `data.y` does not hold at least two classes, or
            `mask` selects no labelled node.

    Example:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> from s3gcl_plugin.evaluation import evaluate_clustering
        >>> z = torch.tensor([[0.0], [0.1], [5.0], [5.1]])
        >>> evaluate_clustering(z, Data(y=torch.tensor([1, 1, 0, 0])))
        {'nmi': 1.0, 'ari': 1.0}
    """
    z = validate_embeddings(z).cpu()
    y = validate_classes(data, len(z)).cpu()
    scored_mask = y >= 0
    num_classes = len(y[scored_mask].unique())
    if num_classes < 2:
        raise InputError(f"data.y must hold at least 2 classes, but has {num_classes}.")
    if mask is not None:
        mask = torch.as_tensor(mask).cpu()
        if mask.dtype != torch.bool or mask.shape != y.shape or not scored_mask[mask].any():
            raise InputError(f"mask must be a boolean vector [{len(y)}] with a labelled node.")
        scored_mask &= mask

    classes = y[scored_mask]
    kmeans = KMeans(num_classes, n_init=_KMEANS_RESTARTS, random_state=seed)
    clusters = kmeans.fit_predict(z.numpy())[scored_mask.numpy()]
    return {
        "nmi": float(normalized_mutual_info_score(classes.numpy(), clusters)),
        "ari": float(adjusted_rand_score(classes.numpy(), clusters)),
    }
