"""The data model of a page. Its strings are plain text, which the template escapes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    """Rows of cells under a header.

    Attributes:
        header: The name of each column.
        rows: The cells of each row.
        summary: If not empty, the table is collapsed in a `<details>` element with this summary.
        caption: The text above the table.
        bold_cells: The row index and the column index of each cell that is set in bold.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    summary: str = ""
    caption: str = ""
    bold_cells: Collection[tuple[int, int]] = ()


@dataclass(frozen=True)
class Section:
    """A heading with a paragraph, an optional figure and any tables.

    Attributes:
        title: The heading.
        text: An explanation of the content, or the reason why there is none.
        figure: The plot under the text.
        tables: The tables under the plot.
        is_warning: Whether the section reports missing content.
    """

    title: str
    text: str
    figure: Figure | None = None
    tables: Sequence[Table] = ()
    is_warning: bool = False


class Page(NamedTuple):
    """A whole report.

    Attributes:
        title: The main heading.
        subtitle: A description of the model or the experiment.
        headline: The formatted values at the top of the page, by label.
        sections: The sections, in order.
    """

    title: str
    subtitle: str
    headline: dict[str, str]
    sections: Sequence[Section]
