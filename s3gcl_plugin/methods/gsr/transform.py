"""GSR as a PyG transform."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import BaseTransform

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.methods.gsr.data_editing import edit_data
from s3gcl_plugin.methods.gsr.editing import ENCODER_BIAS, ENCODER_WEIGHT, EdgeEdits
from s3gcl_plugin.methods.gsr.options import GSROptions
from s3gcl_plugin.methods.gsr.refinement import Refinement
from s3gcl_plugin.methods.gsr.views import View, check_views
from s3gcl_plugin.methods.training.steps import get_training_labels
from s3gcl_plugin.options import document_options


@document_options(GSROptions)
class GSR(BaseTransform):
    r"""Adds edges between the most similar nodes, and removes those between the least similar.

    From `"Self-Supervised Graph Structure Refinement for Graph Neural Networks"
    <https://arxiv.org/abs/2211.06545>`_ (Zhao et al., WSDM 2023). With :math:`z^\phi` the
    embedding of view :math:`\phi`, the score of a pair of nodes is

    .. math:: E_{ij} = \sum_\phi \beta_\phi \operatorname{Norm}_\phi(\cos(z^\phi_i, z^\phi_j))

    No label enters that score. The labels `y` under a `train_mask` [N] and any `val_mask` [N]
    choose how many edges to add and how many to remove, which may be none. Without labels, no
    edge is removed. To keep labels out, set both `add_ratio` and `remove_ratio`.

    The input needs `x` [N, F] and `edge_index` [2, E], whose edges are treated as undirected. Kept
    edges keep their order and attributes. Added edges follow them in both directions, with a
    multiple of the median `edge_weight`. With `finetune`, the result also has
    `gsr_encoder_weight` [F, dim] and `gsr_encoder_bias` [dim].

    Each graph of a `Batch` is refined on its own. There, a graph without edges is unchanged, and
    one with too few non-adjacent pairs for `add_ratio` becomes complete. For a single graph, both
    cases raise an error.

    Example:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> from torch_geometric.utils import grid
        >>> from s3gcl_plugin import GSR
        >>> edge_index, position = grid(height=5, width=5)
        >>> data = Data(x=position, edge_index=edge_index)
        >>> refined = GSR(add_ratio=0.5, steps=2)(data)
        >>> data.num_edges, refined.num_edges
        (169, 241)

    Args:
        options: The options as an object. Keyword arguments override it.
        extra_views: Custom views, by the names that `views` and `fixed_views` use. Each maps a
            graph with `x`, `edges`, `weights` and `num_nodes` to a matrix [N, D].
        device: The device of the computation. `None` is that of the features.
    """

    def __init__(
        self,
        options: GSROptions | None = None,
        extra_views: Mapping[str, View] | None = None,
        device: torch.device | str | None = None,
        **keywords: Any,
    ) -> None:
        self.options = GSROptions.from_arguments(options, keywords)
        self.extra_views = dict(extra_views or {})
        self.device = device
        check_views(self.options, self.extra_views)

    def forward(self, data: Data) -> Data:
        """Return `data` with its edges refined."""
        is_batch = isinstance(data, Batch)
        if self.options.finetune and is_batch and data.num_graphs > 1:
            raise InputError(
                "gsr.finetune returns the encoder of one graph, but the Batch has "
                f"{data.num_graphs} graphs."
            )
        return edit_data(data, partial(self._compute_edits, clip_additions=is_batch))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.options.format_overrides()})"

    def _compute_edits(self, data: Data, clip_additions: bool) -> EdgeEdits:
        """Return the edits of one graph. With `finetune`, also store its encoder in `data`."""
        refinement = Refinement(data, self.options, self.extra_views, self.device)
        y = None
        if self.options.has_automatic_ratio:
            y = get_training_labels(data, include_validation=True)
        edits = refinement.compute_edits(y, clip_additions)
        if self.options.finetune:
            weight, bias = refinement.get_first_layer()
            data[ENCODER_WEIGHT] = weight.to(data.x.device)
            data[ENCODER_BIAS] = bias.to(data.x.device)
        return edits
