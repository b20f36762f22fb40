"""Reading a sheet of an Excel or OpenDocument workbook."""

import io
import logging
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables.column_names import normalize_name
from s3gcl_plugin.tables.messages import quote_value
from s3gcl_plugin.tables.options import Role, TableOptions
from s3gcl_plugin.tables.reading.delimited import read_delimited
from s3gcl_plugin.tables.table import Table

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
"""The file suffixes of the supported workbook formats."""

logger = logging.getLogger(__name__)


def read_workbook(path: Path, role: Role, options: TableOptions) -> Iterator[Table]:
    """Yield the rows of a sheet. It is parsed as TSV, to share the detection of the header."""
    tsv = _read_sheet(path, role).to_csv(sep="\t", header=False, index=False)
    return read_delimited(io.StringIO(tsv, newline=None), str(path), role, options)


def find_sheet(path: Path, role: Role) -> str | None:
    """Return the name of the sheet `nodes` or `edges`, in any case, or None if there is none."""
    with _open_workbook(path) as workbook:
        matches = [name for name in workbook.sheet_names if normalize_name(name) == f"{role}s"]
    return matches[0] if matches else None


def _read_sheet(path: Path, role: Role) -> pd.DataFrame:
    """Read the sheet that is named after `role`, or else the longest sheet."""
    sheet_name = find_sheet(path, role)
    with _open_workbook(path) as workbook:
        sheets = pd.read_excel(workbook, sheet_name, header=None, dtype=object, na_filter=False)
    if sheet_name is not None:
        return sheets
    longest_name = max(sheets, key=lambda name: len(sheets[name]))
    if sum(not sheet.empty for sheet in sheets.values()) > 1:
        logger.warning(
            f"{path} has no sheet '{role}s', so its longest is read: {quote_value(longest_name)}."
        )
    return sheets[longest_name]


def _open_workbook(path: Path) -> pd.ExcelFile:
    from python_calamine import CalamineError

    try:
        return pd.ExcelFile(path, engine="calamine")
    except CalamineError as error:
        raise InputError(f"{path} is truncated, or is not a workbook ({error}).") from None
