"""The groups of columns that make up a feature matrix."""

from typing import Literal, NamedTuple

BlockKind = Literal["columns", "vector", "terms", "rare"]
"""The kinds of block, in their order in a feature matrix."""


class Block(NamedTuple):
    """Adjacent feature columns of one kind, which are scaled together.

    Attributes:
        kind: `columns` for all numbers, booleans, categories and dates. `vector` for one vector
            column or sentence embedding. `terms` for the most frequent terms of one text column.
            `rare` for the remaining terms of all text columns.
        width: The number of columns, at least 1.
        has_character_ngrams: Whether the terms are character n-grams rather than words.
    """

    kind: BlockKind
    width: int
    has_character_ngrams: bool = False
