"""The options of the head."""

from dataclasses import dataclass

from s3gcl_plugin.options import Options, option


@dataclass(frozen=True)
class ProbeOptions(Options):
    """How label-free embeddings are turned into predictions, and scored."""

    group = "probe"

    head: str = option(
        "linear",
        "`linear` is the papers' probe. `blend` is a stacking ensemble, whose base learners also "
        "read the features, the edges and the neighbours' training labels, and it supports "
        "regression. For links, `linear` scores a pair's cosine similarity, and `blend` is the "
        "learned ranker.",
        choices=("linear", "blend"),
    )
    cold_start: bool = option(
        False,
        "Remove the test nodes and half of the validation nodes before anything is fitted, and "
        "score them from their features alone.",
    )
    max_nodes: int = option(
        50_000,
        "The head is fitted and selected on samples of at most this many nodes. The ensemble "
        "still propagates every training label, and GraphGym's metrics always cover all nodes.",
        at_least=2,
    )
