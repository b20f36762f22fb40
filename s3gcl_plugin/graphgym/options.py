"""Conversion between options dataclasses and the groups of GraphGym's config."""

from copy import deepcopy

from torch_geometric.graphgym.config import cfg
from yacs.config import CfgNode

from s3gcl_plugin.options import Options


def add_config_group(options: type[Options], config: CfgNode) -> None:
    """Add the group `options.group` to `config`, with the defaults of `options`."""
    config[options.group] = CfgNode(deepcopy(options.get_config_defaults()))


def read_options[T: Options](options: type[T]) -> T:
    """Build an options object from its group of GraphGym's global config.

    A component calls this in its constructor. :meth:`Registry.options` creates the group.

    Args:
        options: The options class. Its attribute `group` names the config group.

    Returns:
        An instance of `options` with the values of `cfg[options.group]`.

    Raises:
        InputError: A value is outside the range or the choices of its option.

    Example:
        >>> from dataclasses import dataclass
        >>> from torch_geometric.graphgym.config import cfg
        >>> from s3gcl_plugin.graphgym import read_options
        >>> from s3gcl_plugin.options import Options, option
        >>> @dataclass(frozen=True)
        ... class ViewOptions(Options):
        ...     group = "view"
        ...     width: int = option(64, "The embedding size.", at_least=1)
        >>> cfg["view"] = {"width": 16}  # in a run, the config file sets view.width
        >>> read_options(ViewOptions)
        ViewOptions(width=16)
        >>> del cfg["view"]
    """
    return options(**cfg[options.group])
