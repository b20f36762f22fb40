"""Formatting a table as Markdown or LaTeX. The text of its cells is escaped."""

import re
from collections.abc import Callable

from s3gcl_plugin.report.section import Table

# An underscore between two letters or digits has no meaning in Markdown.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$#:@]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # `\\` would take them as arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


def format_markdown(table: Table) -> str:
    """Return `table` as its caption and a pipe table, with columns of equal width in a terminal."""
    rows = _format_cells(table, _escape_markdown, "**{}**")
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])])
    lines = [_escape_markdown(table.caption), ""]
    for row in rows:
        cells = [cell.rjust(width) for cell, width in zip(row, widths, strict=True)]
        cells[0] = row[0].ljust(widths[0])
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def format_latex(table: Table) -> str:
    """Return `table` as a `table` environment, which needs the package booktabs."""
    rows = _format_cells(table, _escape_latex, r"\textbf{{{}}}")
    header, *body = [" & ".join(cells) + r" \\" for cells in rows]
    alignment = "l" + "r" * (len(table.header) - 1)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape_latex(table.caption)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _format_cells(table: Table, escape: Callable[[object], str], bold: str) -> list[list[str]]:
    """Return the escaped header and rows. `bold` is the format string of a bold cell."""
    rows = [list(map(escape, row)) for row in table.rows]
    for row_index, column_index in table.bold_cells:
        rows[row_index][column_index] = bold.format(rows[row_index][column_index])
    return [list(map(escape, table.header)), *rows]


def _escape_markdown(value: object) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", replace_control_characters(value))


def _escape_latex(value: object) -> str:
    return replace_control_characters(value).translate(str.maketrans(_LATEX_ESCAPES))


def replace_control_characters(value: object) -> str:
    """Return `value` as a string, with a space for each character that is not printable."""
    return "".join(character if character.isprintable() else " " for character in str(value))
