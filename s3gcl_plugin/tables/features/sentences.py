"""Text as the embedding of a pretrained sentence encoder."""

from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow.compute as pc

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.features.kinds import CellCounts, Feature
from s3gcl_plugin.tables.features.text import parse_text
from s3gcl_plugin.tables.strings import factorize_strings
from s3gcl_plugin.tensors.blocks import BlockKind

_REFERENCE_SENTENCE = "A graph has nodes and edges."
_MAX_REFERENCE_DISTANCE = 0.05


@dataclass(frozen=True)
class Sentence(Feature):
    """The L2-normalized embedding of a cell by the sentence-transformers model `model`.

    A blank cell is encoded as zeros. `reference_embedding` is the embedding of a fixed sentence,
    which detects that `model` refers to other weights than it did during fitting.
    """

    kind: ClassVar[str] = "sentence"
    block: ClassVar[BlockKind] = "vector"

    model: str
    reference_embedding: list[float]

    @classmethod
    def fit(cls, name: str, model: str) -> Sentence:
        """Return the encoder of the column `name`. `model` is a name on the hub or a directory."""
        if Path(model).is_dir():
            model = str(Path(model).resolve())
        (embedding,) = _embed_texts(model, [_REFERENCE_SENTENCE])
        return cls(name, model, embedding.astype(float).round(4).tolist())

    @property
    def width(self) -> int:
        return len(self.reference_embedding)

    def encode_column(self, column: Column, out: np.ndarray) -> CellCounts:
        text = parse_text(column)
        values, codes = factorize_strings(pc.if_else(pc.equal(text, ""), None, text))
        model = column.origin.options.text_model or self.model
        embeddings = _embed_texts(model, [_REFERENCE_SENTENCE, *values])
        if self._differs_from_reference(embeddings[0]):
            raise InputError(
                f"The text model {model} is not the one that this model was fitted with. Give "
                f"that one, originally {self.model}, with {format_table_option('text_model')}."
            )
        embeddings[0] = 0  # blank cells have the code -1, and so select this row
        out[:] = embeddings[codes + 1].T
        return CellCounts()

    def _differs_from_reference(self, embedding: np.ndarray) -> bool:
        if len(embedding) != self.width:
            return True
        distance = np.linalg.norm(embedding - self.reference_embedding)
        return bool(distance > _MAX_REFERENCE_DISTANCE)


def _embed_texts(model: str, texts: list[str]) -> np.ndarray:
    return _load_model(model).encode(texts, normalize_embeddings=True, show_progress_bar=False)


@lru_cache(maxsize=1)
def _load_model(model: str) -> Any:
    if not find_spec("sentence_transformers"):
        raise InputError(
            'A text model needs the text extra. In a clone of s3gcl-plugin: pip install ".[text]"'
        )
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(model)
    except (OSError, ValueError) as error:
        first_line = str(error).partition("\n")[0]
        raise InputError(
            f"The text model {model} can't be loaded ({first_line}). "
            f"Give its name on the hub, or its directory, with {format_table_option('text_model')}."
        ) from None
