"""Operations on Arrow arrays of strings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def factorize_strings(strings: pa.Array) -> tuple[list[str], np.ndarray]:
    """Return the distinct values, and each element's index among them, or -1 for a null."""
    encoded = strings.dictionary_encode()
    codes = encoded.indices.fill_null(-1).to_numpy()
    return encoded.dictionary.to_pylist(), codes


def has_match(strings: pa.Array, pattern: str) -> bool:
    """Return whether the regular expression `pattern` is found in any of `strings`."""
    return bool(pc.any(pc.match_substring_regex(strings, pattern)).as_py())


def has_common_value(first: pa.Array, second: pa.Array) -> bool:
    """Return whether any element of `first` is in `second`."""
    return bool(pc.any(pc.is_in(first, second)).as_py())


def sample_evenly(strings: pa.Array, max_count: int) -> pa.Array:
    """Return at most `max_count` evenly spaced elements."""
    stride = 1 + len(strings) // max_count
    return strings[::stride]
