"""Writing a report as one HTML page, or its tables as Markdown or LaTeX."""

import logging
from os import PathLike
from pathlib import Path

import jinja2

from s3gcl_plugin.pipeline.serving.manifest import MANIFEST_FILE
from s3gcl_plugin.report.canvas import render_data_uri, use_report_style
from s3gcl_plugin.report.model_page import build_model_page
from s3gcl_plugin.report.section import Page
from s3gcl_plugin.storage import write_atomically

logger = logging.getLogger(__name__)


def write_report(
    results: str | PathLike[str],
    out: str | PathLike[str],
    data_dir: str | PathLike[str] | None = None,
) -> None:
    """Write the report of a saved model or of GraphGym results, as `s3gcl report` does.

    The report is one HTML file with no script and no external resource. The sections of an
    experiment that need its graph load it again, but never download it. If the data is missing or
    has changed, those sections are replaced by a warning, which is also logged. The caller's random
    generators and GraphGym's global config are preserved.

    Args:
        results: The directory of a saved model, of an experiment, of one of its runs, or of a grid.
        out: The path of the HTML file. An existing file is replaced. If it ends in `.md` or `.tex`,
            it gets only a grid's tables of methods by data sets, as Markdown or LaTeX.
        data_dir: The directory of the data, if it is no longer the experiment's `dataset.dir`.

    Raises:
        InputError: If `results` holds no model and no finished run, or if its files are corrupt.

    Example:
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> from s3gcl_plugin import S3GCLEstimator
        >>> from s3gcl_plugin.datasets import CSBM
        >>> from s3gcl_plugin.report.page import write_report
        >>> data = CSBM(num_nodes=100, num_features=8)[0]
        >>> estimator = S3GCLEstimator(settings={"optim.max_epoch": 2}, compare=False).fit(data)
        >>> with TemporaryDirectory() as directory:
        ...     estimator.save(f"{directory}/model")
        ...     write_report(f"{directory}/model", f"{directory}/report.html")
        ...     page = Path(directory, "report.html").read_text(encoding="utf-8")
        >>> "Confusion matrix" in page
        True
    """
    directory = Path(results).resolve()
    suffix = Path(out).suffix.lower()
    if suffix in (".md", ".tex"):
        from s3gcl_plugin.report.comparison import format_comparison  # it imports GraphGym

        text = format_comparison(directory, suffix)
    else:
        text = _format_html(directory, None if data_dir is None else Path(data_dir))
    with write_atomically(Path(out)) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", errors="replace")


def _format_html(directory: Path, data_directory: Path | None) -> str:
    with use_report_style():
        page = _build_page(directory, data_directory)
        html = _render_page(page)
    for section in page.sections:
        if section.is_warning:
            logger.warning("%s. %s", section.title, section.text)
    return html


def _build_page(directory: Path, data_directory: Path | None) -> Page:
    if (directory / MANIFEST_FILE).exists():
        return build_model_page(directory)
    # This module imports GraphGym, which is slow and which a model's page does not need.
    from s3gcl_plugin.report.results_page import build_results_page

    return build_results_page(directory, data_directory)


def _render_page(page: Page) -> str:
    loader = jinja2.PackageLoader("s3gcl_plugin.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters["render_data_uri"] = render_data_uri
    return environment.get_template("report.html").render(page._asdict())
