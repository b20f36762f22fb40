"""The fitted transformation from a node table to a feature matrix."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from s3gcl_plugin.errors import ErrorCollector, InputError, format_table_option
from s3gcl_plugin.tables.features.kinds import Feature
from s3gcl_plugin.tables.features.serialization import deserialize_feature, serialize_feature
from s3gcl_plugin.tables.features.text import Text
from s3gcl_plugin.tables.limits import check_memory
from s3gcl_plugin.tables.matrix import Matrix
from s3gcl_plugin.tables.messages import quote_value, quote_values
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.reading.batches import read_batches
from s3gcl_plugin.tables.table import Table
from s3gcl_plugin.tensors.blocks import Block

if TYPE_CHECKING:
    from scipy.sparse import csr_array

STRUCTURAL_WIDTH = 288
"""The number of features that :mod:`s3gcl_plugin.graph.structure` computes from the edges."""

logger = logging.getLogger(__name__)


@dataclass
class _DriftReport:
    """The counts of the cells that differ from the fitted ones, by column name."""

    unseen_counts: Counter[str] = field(default_factory=Counter)
    out_of_range_counts: Counter[str] = field(default_factory=Counter)

    def warn_unseen(self) -> None:
        if self.unseen_counts.total():
            logger.warning(
                "Missing or unseen values that the model has no feature for count as 0: "
                f"{_format_counts(self.unseen_counts)}."
            )

    def warn_out_of_range(self) -> None:
        if self.out_of_range_counts.total():
            logger.warning(
                "Some values are far outside the range that the model was fitted on: "
                f"{_format_counts(self.out_of_range_counts)}. Check their unit, or fit again."
            )


def _format_counts(counts: Counter[str], max_count: int = 6) -> str:
    nonzero_counts = (+counts).most_common()
    summaries = [f"{count:,} in {quote_value(name)}" for name, count in nonzero_counts[:max_count]]
    if len(nonzero_counts) > max_count:
        summaries.append(f"and others in {len(nonzero_counts) - max_count:,} more columns")
    return ", ".join(summaries)


@dataclass(frozen=True)
class Encoding:
    """The fitted transformation from the columns of a node table to a model's input features.

    Fitting a model on a table fits an encoding, which the model and its ONNX export store as JSON.
    Load it with :meth:`from_json`, and apply it to new rows with :meth:`transform`. Neither imports
    torch, unless the model was fitted with a `text_model`.

    Args:
        id_column: The name of the column that held the node ids.
        columns: The encoder of each column, in the order of the features. A column may appear
            twice: as a number and a code, or as a sentence embedding and text. If there are none,
            the features are computed from the edges.

    Example:
        >>> import pandas as pd
        >>> from s3gcl_plugin.tables.encoding import Encoding
        >>> age = {"kind": "number", "name": "age", "center": 40, "scale": 10, "marks_gaps": False}
        >>> city = {"kind": "category", "name": "city", "values": ["Oslo", "Paris"]}
        >>> encoding = Encoding.from_json({"id_column": "id", "columns": [age, city]})
        >>> rows = pd.DataFrame({"city": ["Paris", "Oslo"], "age": [55, 30]})
        >>> encoding.transform(rows).tolist()
        [[1.5, 0.0, 1.0], [-1.0, 1.0, 0.0]]
    """

    id_column: str
    columns: tuple[Feature, ...]

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Encoding:
        """Load an encoding from its parsed JSON.

        Args:
            saved: The output of :meth:`to_json`, which is also the `encoding` entry of a saved
                model's manifest and of an ONNX export's metadata.

        Returns:
            The encoding.

        Raises:
            InputError: A key is missing or unknown, or a value is invalid.

        Example:
            >>> from s3gcl_plugin.tables.encoding import Encoding
            >>> city = {"kind": "category", "name": "city", "values": ["Oslo", "Paris"]}
            >>> Encoding.from_json({"id_column": "id", "columns": [city]}).width
            2
        """
        try:
            features = tuple(map(deserialize_feature, saved["columns"]))
            return cls(str(saved["id_column"]), features)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The model's column encoding is invalid: {error}") from None

    def to_json(self) -> dict[str, Any]:
        """Return the JSON-serializable dictionary that :meth:`from_json` loads."""
        columns = [serialize_feature(feature) for feature in self.columns]
        return {"id_column": self.id_column, "columns": columns}

    @property
    def is_structural(self) -> bool:
        """Whether the features are computed from the edges instead of from columns."""
        return not self.columns

    @property
    def names(self) -> list[str]:
        """The distinct names of the columns that are read."""
        return list(dict.fromkeys(feature.name for feature in self.columns))

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The groups of features, in the matrix's order. Structural features are `columns`."""
        if self.is_structural:
            return (Block("columns", STRUCTURAL_WIDTH),)
        scalar_width = sum(feature.width for feature in self._select_features("columns"))
        blocks = [Block("columns", scalar_width)]
        for feature in self._select_features("vector"):
            blocks.append(Block("vector", feature.width))
        for text in self._text_features:
            blocks.append(Block("terms", text.common_term_count, text.analyzer != "words"))
        rare_width = sum(text.width - text.common_term_count for text in self._text_features)
        blocks.append(Block("rare", rare_width))
        return tuple(block for block in blocks if block.width)

    @property
    def width(self) -> int:
        """The number of features."""
        return sum(block.width for block in self.blocks)

    def transform(self, frame: pd.DataFrame, options: TableOptions | None = None) -> np.ndarray:
        """Encode the rows of a data frame.

        Columns are matched by name, ignoring order, case and spacing. Extra columns are ignored,
        and an unseen category is encoded as zeros.

        Args:
            frame: The rows, with every column in :attr:`names`.
            options: How to parse the cells, such as the `decimal` mark or the `date_order`.

        Returns:
            The dense float32 features, of shape `[num_rows, width]`.

        Raises:
            InputError: A column is missing, a cell can't be parsed or has another unit, or the
                encoding is structural.

        Example:
            >>> import pandas as pd
            >>> from s3gcl_plugin.tables.encoding import Encoding
            >>> city = {"kind": "category", "name": "city", "values": ["Oslo", "Paris"]}
            >>> encoding = Encoding.from_json({"id_column": "id", "columns": [city]})
            >>> encoding.transform(pd.DataFrame({"City": ["paris", "Rome"]})).tolist()
            [[0.0, 1.0], [0.0, 0.0]]
        """
        if self.is_structural:
            raise InputError("These features come from the edges, and not from a table.")
        table = Table.from_batches(read_batches(frame, "node", options or TableOptions()))
        self.check_columns(table)
        check_memory(4 * len(table) * self.width, f"The dense features of {len(table):,} rows")
        x = self.encode_table(table)
        return x if isinstance(x, np.ndarray) else x.toarray()

    def check_columns(self, table: Table) -> None:
        """Raise :class:`InputError` if `table` lacks any column in :attr:`names`."""
        missing_names = [name for name in self.names if name not in table]
        if missing_names:
            raise InputError(
                f"{table.name} lacks columns that the model reads: {quote_values(missing_names)}. "
                f"It has {quote_values(table.column_names)}. If that is not its header, give "
                f"{format_table_option('node_header')}."
            )

    def encode_table(self, table: Table, term_counts: Sequence[csr_array] = ()) -> Matrix:
        """Return the features of a whole table, reusing any `term_counts` of its text columns."""
        check_memory(4 * len(table) * self._dense_width, f"The features of {table.name}")
        x = np.empty((len(table), self._dense_width), np.float32)
        report = _DriftReport()
        start = 0
        for batch in table.iter_batches():
            x[start : start + len(batch)] = self._encode_dense(batch, report)
            start += len(batch)
        report.warn_out_of_range()
        return self._append_terms(x, table, term_counts)

    def encode_batches(self, batches: Iterable[Table]) -> Iterator[tuple[Table, Matrix]]:
        """Yield each batch with its features, then warn about the cells unlike the fitted ones."""
        report = _DriftReport()
        for batch in batches:
            self.check_columns(batch)
            x = self._encode_dense(batch, report)
            yield batch, self._append_terms(x, batch)
        report.warn_unseen()
        report.warn_out_of_range()

    @property
    def _text_features(self) -> list[Text]:
        return [feature for feature in self.columns if isinstance(feature, Text)]

    @property
    def _dense_features(self) -> list[Feature]:
        return self._select_features("columns") + self._select_features("vector")

    @property
    def _dense_width(self) -> int:
        return sum(feature.width for feature in self._dense_features)

    def _select_features(self, block_kind: str) -> list[Feature]:
        return [feature for feature in self.columns if feature.block == block_kind]

    def _encode_dense(self, table: Table, report: _DriftReport) -> np.ndarray:
        x_transposed = np.zeros((self._dense_width, len(table)), np.float32)
        errors = ErrorCollector()
        start = 0
        for feature in self._dense_features:
            out = x_transposed[start : start + feature.width]
            with errors.collect():
                counts = feature.encode_column(table[feature.name], out)
                report.unseen_counts[feature.name] += counts.unseen
                report.out_of_range_counts[feature.name] += counts.out_of_range
            start += feature.width
        errors.raise_if_any()
        return x_transposed.T

    def _append_terms(
        self, x: np.ndarray, table: Table, term_counts: Sequence[csr_array] = ()
    ) -> Matrix:
        """Append the common terms of every text column to `x`, and then the rare terms."""
        texts = self._text_features
        if not texts:
            return x
        from scipy import sparse

        term_counts = term_counts or [text.count_terms(table[text.name]) for text in texts]
        parts = [text.apply_tf_idf(counts) for text, counts in zip(texts, term_counts, strict=True)]
        if len(texts) > 1:
            pairs = list(zip(texts, parts, strict=True))
            common_parts = [part[:, : text.common_term_count] for text, part in pairs]
            rare_parts = [part[:, text.common_term_count :] for text, part in pairs]
            parts = common_parts + rare_parts
        return sparse.hstack([sparse.csr_array(x), *parts], format="csr")
