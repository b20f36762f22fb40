"""The style and layout of the report's figures, and their encoding as SVG."""

import math
import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from s3gcl_plugin.report.markup import replace_control_characters

COLORS = (
    "#2563eb",
    "#ea580c",
    "#059669",
    "#9333ea",
    "#dc2626",
    "#0891b2",
    "#ca8a04",
    "#db2777",
    "#65a30d",
    "#78350f",
)
"""The colours of the series in a plot, in order."""

GREY = "#94a3b8"
"""The colour of secondary elements."""

MAX_COLUMNS = 3
"""The maximum number of subplots in a row of a figure."""

_TEXT_COLOR = "#334155"
_FIGURE_WIDTH_INCHES = 9.6
_MAX_LABEL_LENGTH = 32
_STYLE = {
    "text.parse_math": False,  # a `$` in a user's label is literal
    "text.color": _TEXT_COLOR,
    "svg.fonttype": "none",  # the browser renders the text, with fonts for any writing system
    "svg.hashsalt": "s3gcl",
    "figure.constrained_layout.wspace": 0.07,
    "figure.constrained_layout.hspace": 0.07,
    "font.size": 9.5,
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.labelcolor": _TEXT_COLOR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.formatter.useoffset": False,
    "xtick.color": _TEXT_COLOR,
    "ytick.color": _TEXT_COLOR,
    "grid.color": "#eef2f7",
    "legend.frameon": False,
    "lines.linewidth": 2,
}


@contextmanager
def use_report_style() -> Iterator[None]:
    """Apply the report's matplotlib style instead of the user's matplotlibrc."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # matplotlib's font only measures the text, so a glyph that it lacks is still rendered.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def create_subplots(
    count: int, height: float = 3.0, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    """Return a figure of the page's width, and its `count` subplots of `height` inches."""
    column_count = 2 if count == 4 else min(count, MAX_COLUMNS)
    row_count = math.ceil(count / column_count)
    figure = Figure((_FIGURE_WIDTH_INCHES, height * row_count), layout="constrained")
    axes_grid = figure.subplots(row_count, column_count, sharey=sharey, squeeze=False)
    all_axes = list(axes_grid.flat)
    for unused_axes in all_axes[count:]:
        unused_axes.remove()
    return figure, all_axes[:count]


def format_label(value: object) -> str:
    """Return `value` as a truncated string, without the control characters that SVG forbids."""
    text = replace_control_characters(value)
    if len(text) <= _MAX_LABEL_LENGTH:
        return text
    half_length = _MAX_LABEL_LENGTH // 2
    return f"{text[: half_length - 1]}…{text[-half_length:]}"


def render_data_uri(figure: Figure) -> str:
    """Return `figure` as an SVG image in a `data:` URI."""
    buffer = BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    payload = b64encode(buffer.getvalue()).decode()
    return f"data:image/svg+xml;base64,{payload}"
