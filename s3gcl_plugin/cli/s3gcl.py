"""The `s3gcl` command."""

import click

from s3gcl_plugin.cli.console import configure_logging, report_progress
from s3gcl_plugin.cli.embed import embed_nodes
from s3gcl_plugin.cli.error_handling import handle_input_errors, handle_sigterm
from s3gcl_plugin.cli.export import export_model
from s3gcl_plugin.cli.fit import fit_model
from s3gcl_plugin.cli.neighbors import write_predicted_links, write_similar_nodes
from s3gcl_plugin.cli.predict import predict_labels
from s3gcl_plugin.cli.refine import write_refined_edges
from s3gcl_plugin.cli.report import render_report
from s3gcl_plugin.errors import use_option_syntax


@click.group(
    "s3gcl",
    commands=[
        fit_model,
        embed_nodes,
        predict_labels,
        write_similar_nodes,
        write_predicted_links,
        write_refined_edges,
        export_model,
        render_report,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="s3gcl-plugin")
@click.pass_context
def main(context: click.Context) -> None:
    """Embeddings, predictions, similar nodes, links and refined edges for a graph of your own."""
    configure_logging()
    context.with_resource(report_progress())
    context.with_resource(handle_input_errors())
    context.with_resource(handle_sigterm())
    context.with_resource(use_option_syntax("command"))
