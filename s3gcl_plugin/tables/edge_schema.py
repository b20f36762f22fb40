"""How a graph's edges were read, which a model stores to read later edges in the same way."""

from dataclasses import asdict, dataclass, replace
from typing import Any


@dataclass(frozen=True)
class EdgeSchema:
    """The columns and id spaces of a graph's edges.

    Attributes:
        source: The column of the first endpoints, or '' if it was found by its position.
        target: The column of the second endpoints, or '' likewise.
        weight: The column of the weights, or '' if there was none, or the input was arrays.
        is_weighted: Whether the training edges differed in weight, or None if that is unknown.
        node_types: The id prefix of each endpoint column, or empty if they share one id space.
    """

    source: str = ""
    target: str = ""
    weight: str = ""
    is_weighted: bool | None = None
    node_types: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """Return the fields as JSON values."""
        return asdict(self) | {"node_types": list(self.node_types)}

    @classmethod
    def from_json(cls, entries: dict[str, Any]) -> EdgeSchema:
        """Return the schema that :meth:`to_json` gave `entries` for."""
        schema = cls(**entries)
        return replace(schema, node_types=tuple(schema.node_types))
