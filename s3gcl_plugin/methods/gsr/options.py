"""GSR's options."""

from dataclasses import dataclass

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.methods.scaling import GCN_SCALINGS
from s3gcl_plugin.options import Options, automatic_option, option

PRETRAINING_OPTIONS = (
    "dim",
    "decoder_dim",
    "start",
    "steps",
    "batch_size",
    "queue_size",
    "similarity",
    "temperature",
    "momentum",
    "alpha",
    "lr",
    "decay_steps",
    "weight_decay",
)
"""The options that a cached pre-training depends on, besides those of its views."""


@dataclass(frozen=True)
class GSROptions(Options):
    """The options of :class:`~s3gcl_plugin.transforms.GSR`, and of `dataset.transform gsr`.

    Example:
        >>> from s3gcl_plugin.transforms import GSR, GSROptions
        >>> GSR(GSROptions(add_ratio=0.5, remove_ratio=0.1))
        GSR(add_ratio=0.5, remove_ratio=0.1)
    """

    group = "gsr"

    views: tuple[str, ...] = option(
        ("features", "deepwalk"), "Views that are scored through a pre-trained GCN encoder."
    )
    fixed_views: tuple[str, ...] = option(
        ("diffusion", "lsa"), "Views that are scored without an encoder."
    )
    view_weights: tuple[float, ...] = option(
        (),
        "Each view's weight β in a pair's score: first `views`, then `fixed_views`. If empty, a "
        "label-free test of the edges against the features sets them.",
        at_least=0,
    )
    add_ratio: float | None = automatic_option(
        float,
        "The number of edges to add, as a ratio of the input's. By default the training and "
        "validation labels select it from 0 to 2. Without labels, the label-free test selects it "
        "from 0 to 1.",
        at_least=0,
    )
    remove_ratio: float | None = automatic_option(
        float,
        "The number of edges to remove, as a ratio of the input's. By default the training and "
        "validation labels select it from 0 to 0.9. Without labels, it is 0.",
        at_least=0,
        at_most=1,
    )
    added_weight: float = option(
        1.0,
        "The weight of an added edge, as a ratio of the input's median weight. GraphGym's stock "
        "layers ignore weights.",
        above=0,
    )
    selection: str = option(
        "per_node",
        "Add each node's best pairs in turn (`per_node`), or the best of all pairs (`global`).",
        choices=("per_node", "global"),
    )
    finetune: bool = option(
        False, "Initialise the `gcn` network's first layer from the `features` view's encoder."
    )
    seed: int = option(
        0, "The refinement's own seed. All runs of an experiment share it.", at_least=0, below=2**63
    )
    cache_dir: str = option(
        "",
        "The directory of cached results. Empty is `gsr_cache` inside `dataset.dir` under "
        "GraphGym, and no cache in Python.",
    )

    scaling: str = option(
        "balanced",
        "The scaling of the `features` view, as for `gcn.scaling`.",
        choices=GCN_SCALINGS,
    )
    walks: int = option(12, "The `deepwalk` view's walks from each node.", at_least=1)
    window: int = option(5, "The `deepwalk` view's window size.", at_least=1)
    lsa_rank: int = option(32, "The width of the `lsa` view.", at_least=1)
    diffusion_rank: int = option(16, "The width of the `diffusion` view.", at_least=1)
    diffusion_hops: int = option(4, "The `diffusion` view's number of hops.", at_least=1)
    reweighting_rounds: int = option(
        2, "Rounds in which the `diffusion` view weakens unsupported edges.", at_least=0
    )

    dim: int = option(64, "The width of the encoders and of the `deepwalk` view.", at_least=1)
    decoder_dim: int = option(48, "The hidden width of the decoders between views.", at_least=1)
    start: str = option(
        "spectral",
        "Initialise each encoder from its propagated view's singular vectors, or at `random`.",
        choices=("spectral", "random"),
    )
    steps: int = option(50, "The number of pre-training steps.", at_least=1)
    batch_size: int = option(
        512, "Edges masked and predicted in a step, up to half of all edges.", at_least=1
    )
    queue_size: int = option(1024, "Past keys kept as negatives, for each view.", at_least=1)
    similarity: str = option("cosine", "The loss's similarity.", choices=("cosine", "dot"))
    temperature: float = option(0.5, "The loss's temperature τ.", above=0)
    momentum: float = option(0.9, "The key encoders' momentum m.", at_least=0, at_most=1)
    alpha: float = option(0.75, "The intra-view loss's weight α.", at_least=0, at_most=1)
    lr: float = option(
        0.001, "Adam's initial learning rate. It decays quadratically to a tenth.", above=0
    )
    decay_steps: int | None = automatic_option(
        int, "The number of steps of that decay. By default it is `steps`.", at_least=1
    )
    weight_decay: float = option(0.0, "The pre-training's L2 penalty.", at_least=0)

    @property
    def all_views(self) -> tuple[str, ...]:
        """The pre-trained views, followed by the fixed views."""
        return (*self.views, *self.fixed_views)

    @property
    def has_automatic_ratio(self) -> bool:
        """Whether labels may select `add_ratio` or `remove_ratio`."""
        return self.add_ratio is None or self.remove_ratio is None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.all_views:
            raise InputError("gsr.views and gsr.fixed_views are both empty. GSR needs a view.")
        if self.view_weights and len(self.view_weights) != len(self.all_views):
            raise InputError(
                "gsr.view_weights needs one weight for each of gsr.views and gsr.fixed_views, "
                f"{list(self.all_views)}, but is {list(self.view_weights)}."
            )
        if self.view_weights and not any(self.view_weights):
            raise InputError("gsr.view_weights must give at least one view a weight above 0.")
        if self.finetune and "features" not in self.views:
            raise InputError(
                f"gsr.finetune needs 'features' in gsr.views, which is {list(self.views)}."
            )
