"""The input of a classifier: a node's embedding, and label-free features of its neighbourhood."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from s3gcl_plugin.graph.adjacency_rows import MAX_ADJACENCY_RANK, compute_adjacency_embedding
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.knn import find_nearest_neighbors
from s3gcl_plugin.graph.propagation import compute_connected_mean, diffuse_embeddings
from s3gcl_plugin.graph.roles import ROLE_COUNT, compute_roles
from s3gcl_plugin.graph.structure import expand_hashes, hash_ids
from s3gcl_plugin.options import validate_integer
from s3gcl_plugin.tensors.precision import autocast
from s3gcl_plugin.tensors.randomness import use_seed
from s3gcl_plugin.tensors.sparse import Features

if TYPE_CHECKING:
    from torch_geometric.data import Data

_DEGREE_BINS = 16  # one for each power of two
_ROLE_FREQUENCY_COUNT = 64
_ROLE_SCALE = 0.25  # so that the embedding, and not the roles, decides a cosine similarity


class ReadoutBlock(NamedTuple):
    """Adjacent columns of a readout.

    Attributes:
        kind: `embedding`, `degree`, `diffusion`, `adjacency` or `roles`.
        width: The number of columns.
        hop: The length of the walk over which an embedding or a degree is averaged.
        part: The index of the embedding's part, for `embedding` and `diffusion`.
    """

    kind: str
    width: int
    hop: int = 0
    part: int | None = None


class Readout(nn.Module):
    r"""The `graph` readout: label-free features of a node in its graph, for any homophily.

    It has no parameters, and concatenates:

    1. The embedding :math:`z`, and its means over 1 to `hops` steps of a random walk.
    2. The same for an encoding of the degree, which a mean does not preserve.
    3. The diffusion of :math:`z`: 10 steps of :math:`h \leftarrow 0.85 P h + 0.15 z`.
    4. The node's row of the adjacency, in a basis of `rank` leading singular vectors.
    5. Structural role features, with 128 random Fourier features of them.

    The blocks differ in scale and in use, so a classifier should weight them, as
    :func:`~s3gcl_plugin.evaluation.evaluate_linear_probe` does.

    Args:
        hops: The length of the longest walk. With 0 it is the `mlp` readout, which returns the
            embeddings and needs no graph.
        rank: The width of block 4. With 0, blocks 3 to 5 are omitted.
        neighbors: The diffusion also follows light edges to this many nodes with the nearest
            embeddings.

    Shapes:
        - **input:** embeddings [N, D], and their graph with `x` [N, F] and `edge_index` [2, E]
        - **output:** [N, `get_out_channels(D)`]

    Example:
        >>> from s3gcl_plugin.datasets import CSBM
        >>> from s3gcl_plugin.nn import Readout
        >>> data = CSBM(num_nodes=100, num_features=8)[0]
        >>> Readout(hops=2, rank=16)(data.x, data).shape
        torch.Size([100, 261])
    """

    def __init__(self, hops: int = 2, rank: int = MAX_ADJACENCY_RANK, neighbors: int = 0) -> None:
        super().__init__()
        self.hops = validate_integer("hops", hops, at_least=0)
        self.rank = validate_integer("rank", rank, at_least=0)
        self.neighbors = validate_integer("neighbors", neighbors, at_least=0)

    @property
    def needs_graph(self) -> bool:
        """Whether :meth:`forward` requires `graph`."""
        return self.hops > 0

    @property
    def config(self) -> dict[str, int]:
        """The constructor's arguments, of those that have an effect."""
        if not self.needs_graph:
            return {"hops": 0}
        return {"hops": self.hops, "rank": self.rank, "neighbors": self.neighbors}

    def forward(
        self, z: Tensor, graph: Data | Graph | None = None, nodes: Tensor | None = None
    ) -> Tensor:
        """Return the readout of the node indices `nodes`, or of all nodes."""
        rows = slice(None) if nodes is None else nodes
        if not self.needs_graph:
            return z[rows]
        with autocast(z.device, "fp32"):
            return torch.cat([block[rows] for block in self._iterate_blocks(z, graph)], 1)

    def apply_linear(
        self,
        z: Tensor,
        graph: Graph | None,
        weight: Tensor,
        bias: Tensor,
        is_fitted_graph: bool = True,
    ) -> Tensor:
        """Return `F.linear(self(z, graph), weight, bias)`, without forming the readout.

        It propagates the layer's outputs, which are narrower than the embeddings. Unless
        `is_fitted_graph`, the adjacency block has another basis than `weight`, and is omitted.
        """
        if not self.needs_graph:
            return F.linear(z, weight, bias)
        graph = convert_graph(graph, z)
        widths = [block.width for block in self.list_blocks([z.size(1)])]
        block_weights = iter(weight.T.split(widths))
        output = bias
        for x in (z, _encode_degrees(graph).to(z.dtype)):
            projections = [x @ next(block_weights) for _ in range(self.hops + 1)]
            hop_sum = projections.pop()
            while projections:  # Horner's scheme
                hop_sum = graph.mean_operator @ hop_sum + projections.pop()
            output = output + hop_sum
        if not self.rank:
            return output
        diffusion_weight, adjacency_weight, role_weight = block_weights
        output = output + self._diffuse_signals(z @ diffusion_weight, z, graph)
        if is_fitted_graph and adjacency_weight.any():
            output = output + _embed_adjacency(graph, self.rank).to(z.dtype) @ adjacency_weight
        if role_weight.any():
            output = output + _embed_roles(graph, z) @ role_weight
        return output

    def list_blocks(self, parts: Sequence[int]) -> list[ReadoutBlock]:
        """Return the output's blocks in order, for embeddings whose parts have these widths."""
        hops = range(self.hops + 1)
        blocks = [
            ReadoutBlock("embedding", width, hop, part)
            for hop in hops
            for part, width in enumerate(parts)
        ]
        if self.needs_graph:
            blocks += [ReadoutBlock("degree", _DEGREE_BINS, hop) for hop in hops]
        if self.needs_graph and self.rank:
            for part, width in enumerate(parts):
                blocks.append(ReadoutBlock("diffusion", width, part=part))
            blocks.append(ReadoutBlock("adjacency", self.rank))
            blocks.append(ReadoutBlock("roles", ROLE_COUNT + 2 * _ROLE_FREQUENCY_COUNT))
        return blocks

    def get_out_channels(self, channels: int) -> int:
        """Return the width of the output, for embeddings of width `channels`."""
        return sum(block.width for block in self.list_blocks([channels]))

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.config.items())

    def _iterate_blocks(self, z: Tensor, graph: Data | Graph | None) -> Iterator[Tensor]:
        """Yield the columns of all N nodes in pieces, so that few are in memory at once."""
        graph = convert_graph(graph, z)
        for block in (z, _encode_degrees(graph).to(z.dtype)):
            yield block
            for _ in range(self.hops):
                block = graph.mean_operator @ block
                yield block
        if self.rank:
            yield self._diffuse_signals(z, z, graph)
            yield _embed_adjacency(graph, self.rank).to(z.dtype)
            yield _embed_roles(graph, z)

    def _diffuse_signals(self, x: Tensor, z: Tensor, graph: Graph) -> Tensor:
        """Return the diffusion of `x`, on a graph whose further edges `z` determines."""
        if not self.neighbors:
            return diffuse_embeddings(graph, x)
        directions = F.normalize(z - z.mean(0)).detach()
        with use_seed(0):
            _, knn_index = find_nearest_neighbors(directions, self.neighbors, True)
        return diffuse_embeddings(graph, x, knn_index)


def convert_graph(graph: Data | Graph | None, x: Features) -> Graph:
    """Return `graph` as a :class:`Graph` of the rows of `x`, which are its default features."""
    if not isinstance(graph, Graph):
        if getattr(graph, "edge_index", None) is None:
            raise ValueError(
                f"A readout with hops > 0 requires graph, with edges, but got {graph}."
            )
        assert graph is not None
        features = x if graph.x is None else graph.x
        graph = Graph.from_raw_arrays(features, graph.edge_index, graph.edge_weight)
    if graph.num_nodes != len(x):
        raise ValueError(f"The input has {len(x)} rows, but graph has {graph.num_nodes} nodes.")
    return graph


def _encode_degrees(graph: Graph) -> Tensor:
    """Interpolate each log2 degree between two bins, so a linear probe can fit any function."""
    operator = graph.mean_operator
    degree = operator.pattern.row_start.diff()
    log_degree = degree.log2().clamp(max=_DEGREE_BINS - 1)
    bins = torch.arange(_DEGREE_BINS, device=operator.device)
    distance = (log_degree[:, None] - bins).abs()
    return (1 - distance).clamp(min=0)


def _embed_adjacency(graph: Graph, rank: int) -> Tensor:
    """Return the adjacency embedding with the connected nodes centred, so 0 is uninformative."""
    embedding = compute_adjacency_embedding(graph, rank)
    is_connected = (graph.degree > 0).float()
    mean = compute_connected_mean(graph, embedding)
    return embedding.addr_(is_connected, mean, alpha=-1)


def _embed_roles(graph: Graph, z: Tensor) -> Tensor:
    """Return the roles and random Fourier features, whose frequencies are hashes and not saved."""
    if not graph.has_features:
        graph = graph.with_features(z.detach())
    linear = compute_roles(graph, z).to(z.dtype) / ROLE_COUNT**0.5
    frequencies = expand_hashes(hash_ids(range(ROLE_COUNT)), _ROLE_FREQUENCY_COUNT)
    phases = linear @ frequencies.to(linear)
    norm = _ROLE_FREQUENCY_COUNT**0.5
    return _ROLE_SCALE * torch.cat([linear, phases.cos() / norm, phases.sin() / norm], 1)
