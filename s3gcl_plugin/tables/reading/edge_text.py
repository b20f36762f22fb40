"""What the text of an edge list may hold besides plain cells, and what it must not be."""

import re

from s3gcl_plugin.errors import InputError, format_table_option

# networkx writes an edge as `(0, 1) (0, 2) {'weight': 8}`, with nothing quoted.
# Each pattern starts with its bracket and then looks behind, which is much faster to search for.
_TUPLE = re.compile(r"""\((?<![^ \t,;|\n]\()[^()\n",]+,[^()\n"]*\)(?=[ \t,;|]|$)""")
_DICTIONARY = re.compile(r"""\{(?<=[ \t,;|]\{)(?:\}|['"][^\n]*\}) *$""")
_QUOTED_CELL_OR_LITERAL = re.compile(
    rf'"[^"\n]*"|{_TUPLE.pattern}|{_DICTIONARY.pattern}', re.MULTILINE
)

# The name of each format, its value of `edge_format` if it has one, and how its text starts.
_SIGNATURES = (
    ("Matrix Market", "mtx", r"(?i)\A%+MatrixMarket"),
    ("Pajek", "pajek", r"(?im)^\*vertices\s+\d"),
    ("GML", "gml", r"(?m)^graph\s*\["),
    ("JSON", "json", r"""\A\s*(\{\s*["']|\[\s*[\[{])"""),
    ("GraphML", "graphml", r"<graphml\b"),
    ("GEXF", "gexf", r"<gexf\b"),
    ("Graphviz DOT", "", r"(?m)^(strict\s+)?(di)?graph\b[^\n{,]*\s*\{\s*$"),
)


def has_python_literals(line: str) -> bool:
    """Return whether `line` starts with a tuple or ends with a dictionary, without quotes."""
    return bool(_TUPLE.match(line) or _DICTIONARY.search(line))


def mask_python_literals(line: str) -> str:
    """Replace each tuple and dictionary by a word, so that its commas don't count as separators."""
    return _QUOTED_CELL_OR_LITERAL.sub(_mask_literal, line)


def quote_python_literals(text: str) -> str:
    """Quote each tuple and dictionary, so that it is one cell."""
    return _QUOTED_CELL_OR_LITERAL.sub(_quote_literal, text)


def reject_graph_formats(name: str, first_lines: list[str]) -> None:
    """Raise :class:`InputError` if a file that is read as a table has a graph format."""
    text = "".join(line[:200] for line in first_lines)
    for format_name, edge_format, signature in _SIGNATURES:
        if re.search(signature, text):
            advice = "Convert it to GraphML or to an edge list."
            if edge_format:
                advice = f"Give {format_table_option('edge_format', edge_format)}."
            raise InputError(f"{name} looks like {format_name}, and not an edge list. {advice}")


def _mask_literal(match: re.Match[str]) -> str:
    return match[0] if match[0].startswith('"') else "_"


def _quote_literal(match: re.Match[str]) -> str:
    cell = match[0]
    if cell.startswith('"'):
        return cell
    escaped = cell.replace('"', '""')
    return f'"{escaped}"'
