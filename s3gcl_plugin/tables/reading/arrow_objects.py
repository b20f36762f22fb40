"""Loading the frames and series of any library, through the Arrow PyCapsule interface."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from s3gcl_plugin.errors import InputError


def load_argument(value: Any, name: str) -> Any:
    """Return a Python argument in a form that gives the same rows each time that it is read.

    A frame of another library, such as polars, Arrow or DuckDB, becomes a pandas frame with Arrow
    types. An iterator becomes a list. Any other `value` is returned unchanged.

    Args:
        value: The argument.
        name: The argument's name in messages.
    """
    if _is_lazy_frame(value):
        value = value.collect()
    is_single_use = isinstance(value, Iterator | pa.RecordBatchReader)
    if _has_arrow_stream(value) and not is_arrow_column(value):
        value = _load_frame(value, name)
    elif is_single_use:
        value = list(value)
    if is_single_use and not len(value):
        raise InputError(
            f"{name} is a stream with no rows left. A stream can be read only once, so to use it "
            "in several calls, load it into a table or a list first."
        )
    return value


def is_arrow_column(value: Any) -> bool:
    """Return whether `value` is an Arrow array, or a series of a library other than pandas."""
    is_series = _has_arrow_stream(value) and hasattr(type(value), "dtype")
    return is_series or isinstance(value, pa.Array | pa.ChunkedArray)


def load_arrow_column(value: Any) -> pd.Series:
    """Convert a value that satisfies :func:`is_arrow_column` to a series of the same name."""
    array = pd.arrays.ArrowExtensionArray(pa.chunked_array(value))
    return pd.Series(array, name=getattr(value, "name", None) or None)


def _load_frame(value: Any, name: str) -> pd.DataFrame:
    try:
        return pa.table(value).to_pandas(types_mapper=pd.ArrowDtype)
    except pa.ArrowException as error:
        raise InputError(f"{name} can't be read as an Arrow table ({error}).") from None


# The predicates inspect the class, as some frames expose their columns as attributes.
def _has_arrow_stream(value: Any) -> bool:
    is_pandas = isinstance(value, pd.DataFrame | pd.Series)
    return hasattr(type(value), "__arrow_c_stream__") and not is_pandas


def _is_lazy_frame(value: Any) -> bool:
    return hasattr(type(value), "collect_schema") and hasattr(type(value), "collect")
