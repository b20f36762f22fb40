"""The `option-reference` directive: a table for each registered class of options."""

import inspect
import json
from dataclasses import fields
from operator import attrgetter

from docutils.nodes import Node
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from s3gcl_plugin.graphgym.host.plugins import load_plugins
from s3gcl_plugin.graphgym.registry import OPTION_CLASSES
from s3gcl_plugin.options import Options, format_help


class OptionReference(SphinxDirective):
    """Lists this package's options. It writes Markdown, so it belongs in a MyST page."""

    def run(self) -> list[Node]:
        load_plugins()
        self.env.note_reread()  # Sphinx can't detect that an option has changed
        lines: list[str] = []
        for options in sorted(OPTION_CLASSES, key=attrgetter("group")):
            if options.__module__.startswith("s3gcl_plugin."):
                lines += _format_table(options)
        return self.parse_text_to_nodes("\n".join(lines), allow_section_headings=True)


def setup(app: Sphinx) -> dict[str, bool]:
    """Add the directive."""
    app.add_directive("option-reference", OptionReference)
    return {"parallel_read_safe": True}


def _format_table(options: type[Options]) -> list[str]:
    summary = (inspect.getdoc(options) or "").split("\n\n")[0]
    lines = [f"## {options.group}", "", summary, "", "| Key | Default | Description |", "|-|-|-|"]
    defaults = options.get_config_defaults()
    for spec in fields(options):
        key = f"`{options.group}.{spec.name}`"
        default = f"`{json.dumps(defaults[spec.name])}`"
        description = format_help(spec).replace("|", "&#124;")
        lines.append(f"| {key} | {default} | {description} |")
    return [*lines, ""]
