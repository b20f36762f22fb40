"""The options of the tables that a run can write."""

from dataclasses import dataclass

from s3gcl_plugin.graphgym.registry import Registry
from s3gcl_plugin.options import Options, option


@dataclass(frozen=True)
class OutputOptions(Options):
    """The tables that each run of a node task writes, with its best validation weights."""

    group = "output"

    predictions: bool = option(False, "Write every node's prediction, with its split.")
    embeddings: bool = option(False, "Write every node's embedding, for a label-free network.")
    format: str = option("csv", "The tables' format.", choices=("csv", "tsv", "parquet"))


def register_components(registry: Registry) -> None:
    """Register the `output.*` options."""
    registry.options(OutputOptions)
