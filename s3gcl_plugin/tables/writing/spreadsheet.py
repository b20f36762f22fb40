"""Escaping text that a spreadsheet would evaluate as a formula when it opens a CSV file."""

import pyarrow as pa
import pyarrow.compute as pc

# Existing apostrophes are escaped too, so that escaping is exactly reversible.
_FORMULA = r"'*[=+\-@\t\r]"
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?$"


def escape_formulas(text: pa.Array) -> pa.Array:
    """Prefix an apostrophe to each value that starts like a formula."""
    escaped = pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(text, _NEGATIVE_NUMBER), text, escaped)


def unescape_formulas(text: pa.Array) -> pa.Array:
    """Undo :func:`escape_formulas`."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1", max_replacements=1)
