from .components.self_supervised import SelfSupervised as SelfSupervised
from .host.hooks import hookimpl as hookimpl
from .options import read_options as read_options
from .registry import Registry as Registry
from .run.experiment import run_config as run_config
from .run.results import Results as Results
