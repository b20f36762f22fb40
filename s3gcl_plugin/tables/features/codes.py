"""Detecting integers that are nominal codes, such as postcodes, and not measurements."""

import re

import numpy as np

from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.column_names import split_name
from s3gcl_plugin.tables.limits import MAX_CATEGORIES
from s3gcl_plugin.tables.strings import has_match

_CODE_NAME = re.compile(
    r"id|\w*code|zip|plz|fips|postal|type|kind|category|class|group|cluster|segment|status"
    r"|region|district|country|state|city|department|dept|branch|store|team|sector|industry"
)
_MAX_ONE_HOT_ELEMENTS = 2**26  # per column, as one-hot features are dense
_MAX_SAMPLED_EDGES = 10_000


def find_codes(column: Column, numbers: np.ndarray, edge_index: np.ndarray) -> list[int]:
    """Return the values of `column` to one-hot encode, or none if it is a measurement.

    Codes are integers that repeat. The column's name, a leading zero, the spacing of the values or
    the edges must also indicate that they are nominal. No label is read.
    """
    present = numbers[~np.isnan(numbers)]
    if (present != present.round()).any() or np.abs(present).max() > 2**53:
        return []
    values, counts = np.unique(present.astype(np.int64), return_counts=True)
    repeated_cell_count = counts[counts > 1].sum()
    if len(values) < 3 or repeated_cell_count < len(present) / 2:
        return []
    is_nominal = (
        _CODE_NAME.fullmatch(split_name(column.name)[-1])
        or (column.is_text and has_match(column.cells, r"^0\d"))
        or _is_widely_spaced(values, counts)
        or _is_assortative_by_equality(values, numbers, edge_index)
    )
    if not is_nominal:
        return []
    max_code_count = min(MAX_CATEGORIES, _MAX_ONE_HOT_ELEMENTS // len(column))
    most_frequent = np.argsort(-counts, kind="stable")[:max_code_count]
    repeated = most_frequent[counts[most_frequent] > 1]
    return np.sort(values[repeated]).tolist()


def _is_widely_spaced(values: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether the values repeat although far apart, which measurements seldom do."""
    cdf = counts.cumsum() / counts.sum()
    central_values = values[cdf.searchsorted(0.1) : cdf.searchsorted(0.9) + 1]
    if len(central_values) < 3 or np.median(counts) < 3:
        return False
    resolution = np.gcd.reduce(np.diff(central_values))
    return np.ptp(central_values) / resolution > 2 * len(central_values)


def _is_assortative_by_equality(
    values: np.ndarray, numbers: np.ndarray, edge_index: np.ndarray
) -> bool:
    """Return whether edges connect equal values far more often than consecutive values."""
    stride = 1 + edge_index.shape[1] // _MAX_SAMPLED_EDGES
    edges = edge_index[:, ::stride]
    edges = edges[:, edges[0] != edges[1]]
    endpoint_numbers = numbers[edges]
    is_complete = ~np.isnan(endpoint_numbers).any(0)
    ranks = values.searchsorted(endpoint_numbers[:, is_complete])
    if not ranks.size:
        return False
    frequencies = np.bincount(ranks.ravel(), minlength=len(values)) / ranks.size
    equal_probability = frequencies @ frequencies
    consecutive_probability = max(2 * frequencies[1:] @ frequencies[:-1], 1e-9)
    rank_distances = np.abs(ranks[0] - ranks[1])
    equal_lift = (rank_distances == 0).sum() / equal_probability
    consecutive_lift = ((rank_distances == 1).sum() + 10) / consecutive_probability
    return equal_lift > 3 * consecutive_lift
