"""The feature matrix of an encoded table."""

from typing import TYPE_CHECKING

import numpy as np

from s3gcl_plugin.tensors.blocks import Block

if TYPE_CHECKING:
    from scipy.sparse import csr_array

type Matrix = np.ndarray | csr_array
"""Features [N, F] as float32: dense, or with text a sparse array whose indices are sorted."""


def densify_common_features(x: Matrix, blocks: tuple[Block, ...]) -> np.ndarray:
    """Return all features except the `rare` block, as a dense matrix."""
    if isinstance(x, np.ndarray):
        return x
    common_width = sum(block.width for block in blocks if block.kind != "rare")
    return x[:, :common_width].toarray()
