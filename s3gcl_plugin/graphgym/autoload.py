"""Import this module to use the plugins under PyG's own `graphgym/main.py`."""

from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.register import config_dict

from s3gcl_plugin.graphgym.host.plugins import load_plugins

load_plugins()
# GraphGym calls the config functions when it is imported, which is before plugins register theirs.
for _add_defaults in config_dict.values():
    _add_defaults(cfg)
