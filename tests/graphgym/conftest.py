import sys

import pytest
from click.testing import CliRunner

from s3gcl_plugin.cli.graphgym import main
from s3gcl_plugin.graphgym.host.plugins import load_plugins


@pytest.fixture
def graphgym(in_process_worker, registry, monkeypatch):
    """Run the command in this process. The plugins that it loads are unloaded after the test."""
    plugins = load_plugins()
    monkeypatch.setattr(plugins, "origins", dict(plugins.origins))
    monkeypatch.setattr(plugins, "local_sources", [])
    installed_plugins = plugins.manager.get_plugins()

    def invoke_command(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    yield invoke_command
    for plugin in plugins.manager.get_plugins() - installed_plugins:
        plugins.manager.unregister(plugin)
        for module_name in list(sys.modules):
            if module_name.split(".")[0] == plugin.__name__:
                del sys.modules[module_name]
