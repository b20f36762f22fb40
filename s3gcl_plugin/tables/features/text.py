"""Text as sparse features: the tf-idf of its words or of its character n-grams."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.features.kinds import Feature
from s3gcl_plugin.tables.features.node_references import NodeReferences
from s3gcl_plugin.tables.limits import MAX_COMMON_TERMS, MAX_TERMS, MAX_TEXT_LENGTH
from s3gcl_plugin.tensors.blocks import BlockKind

if TYPE_CHECKING:  # SciPy and scikit-learn are slow to import, and only text needs them
    from scipy.sparse import csr_array

_ANALYZER_SETTINGS: dict[str, dict[str, Any]] = {
    "words": {"token_pattern": r"\w+[+#]*"},
    "characters": {"analyzer": "char_wb", "ngram_range": (2, 5)},
}
_MAX_WORD_LENGTH = 1_000


@dataclass(frozen=True)
class Text(Feature):
    """(1 + log(count)) * `idf` for each of `terms` in a cell, L2-normalized.

    `analyzer` selects `words`, or n-grams of 2 to 5 `characters` within a word. The first
    `common_term_count` terms form the column's own block, and the others are in the `rare` block.
    """

    kind: ClassVar[str] = "text"
    block: ClassVar[BlockKind] = "terms"

    analyzer: str
    common_term_count: int
    terms: list[str]
    idf: list[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_field("analyzer", self.analyzer in _ANALYZER_SETTINGS)
        self._check_field("terms", 0 < len(set(self.terms)) == len(self.terms))
        self._check_field("idf", len(self.idf) == len(self.terms) and min(self.idf) > 0)
        self._check_field("common_term_count", 0 <= self.common_term_count <= len(self.terms))

    @property
    def width(self) -> int:
        return len(self.terms)

    def count_terms(self, column: Column) -> csr_array:
        """Return the count of each term in each cell [rows, width]."""
        words, word_counts = _count_words(column)
        return word_counts @ self._vectorizer.transform(words)

    def apply_tf_idf(self, counts: csr_array) -> csr_array:
        """Convert the term `counts` to features, modifying them."""
        from sklearn.preprocessing import normalize

        counts.sort_indices()
        counts.data = (1 + np.log(counts.data)) * self._idf_array[counts.indices]
        return normalize(counts, copy=False)

    @cached_property
    def _vectorizer(self) -> Any:
        return _build_vectorizer(self.analyzer, self.terms)

    @cached_property
    def _idf_array(self) -> np.ndarray:
        return np.array(self.idf, np.float32)


class _Vocabulary(NamedTuple):
    """A column's terms, their counts in each cell, and the number of rows that have each."""

    terms: np.ndarray
    counts: csr_array
    document_frequencies: np.ndarray


def fit_text_columns(
    columns: Sequence[Column], analyzers: Sequence[str], references: NodeReferences
) -> tuple[list[Text], list[csr_array]]:
    """Select the terms of all text columns together, by their document frequency.

    Args:
        columns: The text columns. One that has no selected term is omitted from the results.
        analyzers: The analyzer of each column.
        references: The node ids, which are never terms.

    Returns:
        The encoder of each column, and its term counts [rows, width].
    """
    vocabularies = [
        _build_vocabulary(column, analyzer, references)
        for column, analyzer in zip(columns, analyzers, strict=True)
    ]
    if not vocabularies:
        return [], []
    frequencies = np.concatenate([vocabulary.document_frequencies for vocabulary in vocabularies])
    global_ranks = np.argsort(-frequencies, kind="stable").argsort()

    features = []
    term_counts = []
    start = 0
    for column, analyzer, vocabulary in zip(columns, analyzers, vocabularies, strict=True):
        ranks = global_ranks[start : start + len(vocabulary.terms)]
        start += len(ranks)
        selected_count = (ranks < MAX_TERMS).sum()
        if not selected_count:
            continue
        selected = ranks.argsort()[:selected_count]
        terms = vocabulary.terms[selected].tolist()
        idf = 1 + np.log((1 + len(column)) / (1 + vocabulary.document_frequencies[selected]))
        common_count = int((ranks < MAX_COMMON_TERMS).sum())
        features.append(Text(column.name, analyzer, common_count, terms, idf.round(4).tolist()))
        term_counts.append(vocabulary.counts[:, selected])
    return features, term_counts


def parse_text(column: Column) -> pa.Array:
    """Return the cells as strings, rejecting any that is longer than `MAX_TEXT_LENGTH`."""
    text = column.to_text()
    column.reject_cells(
        pc.greater(pc.utf8_length(text), MAX_TEXT_LENGTH),
        f"is longer than the limit of {MAX_TEXT_LENGTH:,} characters. Shorten it.",
    )
    return text


def _build_vocabulary(column: Column, analyzer: str, references: NodeReferences) -> _Vocabulary:
    """Return the terms in two or more rows. Any other would identify a row and not generalize."""
    words, word_counts = _count_words(column)
    vectorizer = _build_vectorizer(analyzer)
    try:
        word_terms = vectorizer.fit_transform(words)
    except ValueError:  # the vocabulary is empty
        return _Vocabulary(np.empty(0, object), word_counts[:, :0], np.empty(0))
    counts = word_counts @ word_terms
    frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    is_selected = frequencies > 1

    # The fragments of an id would spell it out, so a term must also repeat in other words.
    is_ordinary = np.array([not references.contains_id(word) for word in words])
    if not is_ordinary.all():
        ordinary_counts = word_counts[:, is_ordinary] @ word_terms[is_ordinary]
        is_selected &= np.bincount(ordinary_counts.indices, minlength=counts.shape[1]) > 1
    terms = vectorizer.get_feature_names_out()
    is_selected[is_selected] = [not references.contains_id(term) for term in terms[is_selected]]
    selected = np.flatnonzero(is_selected)
    return _Vocabulary(terms[selected], counts[:, selected], frequencies[selected])


def _count_words(column: Column) -> tuple[list[str], csr_array]:
    """Return the distinct words, so that each is analysed once, and their counts in each cell."""
    from scipy.sparse import csr_array

    word_lists = pc.utf8_split_whitespace(parse_text(column))
    words = word_lists.flatten().dictionary_encode()
    ones = np.ones(len(words), np.float32)
    indices = words.indices.to_numpy()
    indptr = word_lists.offsets.to_numpy()
    shape = (len(word_lists), len(words.dictionary))
    return words.dictionary.to_pylist(), csr_array((ones, indices, indptr), shape, copy=True)


def _build_vectorizer(analyzer: str, terms: list[str] | None = None) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(
        preprocessor=_normalize_word,
        vocabulary=terms,
        dtype=np.float32,
        **_ANALYZER_SETTINGS[analyzer],
    )


def _normalize_word(word: str) -> str:
    return unicodedata.normalize("NFKC", word)[:_MAX_WORD_LENGTH].casefold()
