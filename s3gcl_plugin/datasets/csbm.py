"""The contextual stochastic block model (Deshpande et al. 2018), as the S3GCL paper uses it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.linalg import helmert
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from s3gcl_plugin.datasets.single_graph import SingleGraphDataset
from s3gcl_plugin.datasets.splits import split_randomly
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.options import Options, automatic_option, document_options, option
from s3gcl_plugin.tensors.memory import require_memory

_BYTES_PER_FEATURE = 4
_PEAK_BYTES_PER_EDGE = 80


@dataclass(frozen=True)
class CSBMOptions(Options):
    """The options of :class:`CSBM` and of `dataset.format CSBM`, with the S3GCL paper's defaults.

    Example:
        >>> from s3gcl_plugin.datasets import CSBM, CSBMOptions
        >>> options = CSBMOptions(num_nodes=100, num_features=8)
        >>> CSBM(options, homophily=0.2)
        CSBM(num_nodes=100, num_features=8, homophily=0.2)
    """

    group = "csbm"

    num_nodes: int = option(3000, "The number of nodes, in classes of equal size.", at_least=4)
    num_features: int = option(4000, "The number of features of a node.", at_least=1)
    homophily: float = option(
        0.8, "The expected fraction of edges within a class.", at_least=0, at_most=1
    )
    degree: float = option(5.0, "The expected mean degree.", at_least=0)
    mu: float | None = automatic_option(
        float,
        "The strength of the class signal in the features. The automatic value is "
        "4/3 × nodes / features, which keeps the paper's signal-to-noise ratio at any size.",
        at_least=0,
    )
    seed: int = option(0, "The seed of the graph. All runs of an experiment share it.", at_least=0)
    num_classes: int = option(2, "The number of classes.", at_least=2)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_nodes < 2 * self.num_classes:
            raise InputError(
                f"csbm.num_nodes must be at least {2 * self.num_classes} with csbm.num_classes "
                f"{self.num_classes}, but is {self.num_nodes}."
            )
        other_class_fraction = (1 - self.homophily) / (self.num_classes - 1)
        max_degree = self.num_nodes / (self.num_classes * max(self.homophily, other_class_fraction))
        if self.degree > max_degree:
            raise InputError(
                f"csbm.degree must be at most {max_degree:g} with {self.num_nodes} nodes, "
                f"{self.num_classes} classes and homophily {self.homophily}, but is {self.degree}."
            )


@document_options(CSBMOptions)
class CSBM(SingleGraphDataset):
    r"""A synthetic graph of any homophily, from the `"Contextual Stochastic Block Models"
    <https://arxiv.org/abs/1807.09596>`_ paper, as the `S3GCL paper
    <https://proceedings.mlr.press/v235/wan24g.html>`_ uses it.

    Each of the :math:`n` nodes has one of :math:`c` classes :math:`y_i`, and :math:`f` features

    .. math::
        x_i = \sqrt{\mu / n}\, U s_{y_i} + w_i / \sqrt{f},
        \qquad U_{jk} \sim \mathcal{N}(0, 1 / f), \quad w_i \sim \mathcal{N}(0, I).

    The unit vectors :math:`s_k \in \mathbb{R}^{c - 1}` are the vertices of a regular simplex, so
    all pairs of classes are equally far apart in expectation. Two classes give the papers' model,
    with :math:`s = \pm 1`.

    For a mean degree :math:`d` and a homophily :math:`h`, two nodes are adjacent with probability
    :math:`cdh / n` within a class, and :math:`cd(1 - h) / ((c - 1) n)` across classes.

    The data set holds one undirected graph, with `x` [N, F], `edge_index` [2, E], `y` [N], and
    `train_mask`, `val_mask` and `test_mask` [N]. It writes no file, and does not use the global
    random generators.

    Args:
        options: The options as one object. Keyword arguments override its values.
        split_ratios: The relative sizes of the training, validation and test splits.
        split_seed: The seed of the split. It equals that of GraphGym's run `split_seed`.
        transform: Applied to the graph at every access.
        pre_transform: Applied to the graph once, after the split.

    Example:
        >>> from s3gcl_plugin.datasets import CSBM
        >>> dataset = CSBM(num_nodes=100, num_features=8, homophily=0.2)
        >>> len(dataset), dataset.num_features, dataset.num_classes
        (1, 8, 2)
        >>> int(dataset[0].train_mask.sum())
        60
    """

    def __init__(
        self,
        options: CSBMOptions | None = None,
        *,
        split_ratios: Sequence[float] = (0.6, 0.2, 0.2),
        split_seed: int = 0,
        transform: Callable[[Data], Data] | None = None,
        pre_transform: Callable[[Data], Data] | None = None,
        **keywords: Any,
    ) -> None:
        self.options = CSBMOptions.from_arguments(options, keywords)
        graph = split_randomly(sample_csbm(self.options), split_ratios, split_seed)
        if pre_transform is not None:
            graph = pre_transform(graph)
        super().__init__(graph, transform)
        self.pre_transform = pre_transform

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.options.format_overrides()})"


def sample_csbm(options: CSBMOptions) -> Data:
    """Sample the graph of :class:`CSBM`, without masks, in time linear in its size.

    Args:
        options: The size, homophily and seed of the graph.

    Returns:
        An undirected graph, with `x` [N, F], `edge_index` [2, E] and `y` [N].

    Raises:
        InputError: The graph does not fit in memory.

    Example:
        >>> from s3gcl_plugin.datasets import CSBMOptions, sample_csbm
        >>> data = sample_csbm(CSBMOptions(num_nodes=100, num_features=8))
        >>> data.x.shape, data.is_undirected()
        (torch.Size([100, 8]), True)
    """
    column_count = options.num_features + options.num_classes
    node_bytes = _BYTES_PER_FEATURE * column_count + _PEAK_BYTES_PER_EDGE * options.degree
    require_memory(
        options.num_nodes * node_bytes,
        torch.device("cpu"),
        "This CSBM graph",
        "Lower csbm.num_nodes, csbm.num_features, csbm.num_classes or csbm.degree.",
    )
    # Splits use `default_rng(seed)`. A child stream keeps them independent of the classes.
    (child_seed,) = np.random.SeedSequence(options.seed).spawn(1)
    rng = np.random.default_rng(child_seed)
    y = rng.permutation(options.num_nodes) % options.num_classes
    x = _sample_features(y, options, rng)
    edge_index = _sample_edges(y, options, rng)
    return Data(x=x, edge_index=edge_index, y=torch.from_numpy(y))


def _sample_features(y: np.ndarray, options: CSBMOptions, rng: np.random.Generator) -> Tensor:
    num_nodes = options.num_nodes
    num_features = options.num_features
    mu = 4 / 3 * num_nodes / num_features if options.mu is None else options.mu
    num_classes = options.num_classes
    directions = rng.standard_normal((num_classes - 1, num_features)) * math.sqrt(mu / num_nodes)
    simplex = -helmert(num_classes).T * math.sqrt(num_classes / (num_classes - 1))
    vertices = torch.from_numpy(simplex).float()[y]

    x = torch.from_numpy(rng.standard_normal((num_nodes, num_features), dtype=np.float32))
    x.addmm_(vertices, torch.from_numpy(directions).float())
    return x.div_(math.sqrt(num_features))


def _sample_edges(y: np.ndarray, options: CSBMOptions, rng: np.random.Generator) -> Tensor:
    num_classes = options.num_classes
    scaled_degree = num_classes * options.degree
    intra_class_probability = scaled_degree * options.homophily / options.num_nodes
    inter_class_probability = scaled_degree * (1 - options.homophily) / options.num_nodes
    inter_class_probability /= num_classes - 1
    sorted_nodes = np.argsort(y, stable=True)
    boundaries = np.bincount(y).cumsum()[:-1]
    class_nodes = np.split(sorted_nodes, boundaries)

    edge_blocks = []
    for nodes in class_nodes:
        pairs = _sample_pairs(nodes, nodes, intra_class_probability, rng)
        edge_blocks.append(pairs[:, pairs[0] < pairs[1]])
    for nodes, boundary in zip(class_nodes[:-1], boundaries, strict=True):
        later_nodes = sorted_nodes[boundary:]
        edge_blocks.append(_sample_pairs(nodes, later_nodes, inter_class_probability, rng))

    edge_index = torch.from_numpy(np.hstack(edge_blocks))
    return to_undirected(edge_index, num_nodes=options.num_nodes)


def _sample_pairs(
    sources: np.ndarray, targets: np.ndarray, probability: float, rng: np.random.Generator
) -> np.ndarray:
    """Return pairs [2, P] of `sources` × `targets`, each drawn with `probability`."""
    pair_count = len(sources) * len(targets)
    sample_size = rng.binomial(pair_count, min(probability, 1))
    pair_index = rng.choice(pair_count, sample_size, replace=False)
    source_index, target_index = np.divmod(pair_index, len(targets))
    return np.stack([sources[source_index], targets[target_index]])
