"""The weights of a readout's blocks, among which validation labels choose."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from s3gcl_plugin.evaluation.linear_classifier import BlockWeights
from s3gcl_plugin.nn.readout import ReadoutBlock

MAX_PARTS = 2
"""The largest number of parts of an embedding."""


class _Smoothing(NamedTuple):
    """The weights of the embedding, of each further hop relative to the last, and of diffusion."""

    own: float
    hop_decay: float
    diffusion: float


_SMOOTHINGS = (
    _Smoothing(1, 0, 0),  # it ignores the edges, so validation can reject them
    _Smoothing(1, 0.5, 0.5),
    _Smoothing(1, 1, 1),
    _Smoothing(0.5, 0, 1),
    _Smoothing(0, 0, 1),
)
_PART_WEIGHTS = ((1, 1), (1, 0), (0.3, 1), (0, 1))
_STRUCTURE_WEIGHTS = {"adjacency": (0, 0.5, 1, 4), "roles": (0, 0.3, 1, 3)}
_DEGREE_WEIGHT = 0.3


def list_weight_factors(blocks: Sequence[ReadoutBlock]) -> list[list[BlockWeights]]:
    """Return the `weight_factors` of :func:`fit_linear_classifier` for the readout's `blocks`."""

    def build_factor[T](
        values: Sequence[T], get_weight: Callable[[ReadoutBlock, T], float]
    ) -> list[BlockWeights]:
        return [tuple(get_weight(block, value) for block in blocks) for value in values]

    has_graph = any(block.hop for block in blocks)
    has_parts = any(block.part for block in blocks)
    factors = [
        build_factor(_SMOOTHINGS if has_graph else _SMOOTHINGS[:1], _get_smoothing_weight),
        build_factor(_PART_WEIGHTS if has_parts else _PART_WEIGHTS[:1], _get_part_weight),
    ]
    for kind, weights in _STRUCTURE_WEIGHTS.items():
        candidates = [{kind: weight} for weight in weights]
        factors.append(build_factor(candidates, lambda block, value: value.get(block.kind, 1)))
    return factors


def _get_smoothing_weight(block: ReadoutBlock, smoothing: _Smoothing) -> float:
    match block.kind:
        case "embedding":
            return smoothing.own * smoothing.hop_decay**block.hop
        case "degree":
            return _DEGREE_WEIGHT * smoothing.hop_decay ** max(block.hop, 1)
        case "diffusion":
            return smoothing.diffusion
        case _:
            return 1


def _get_part_weight(block: ReadoutBlock, part_weights: Sequence[float]) -> float:
    return 1 if block.part is None else part_weights[block.part]
