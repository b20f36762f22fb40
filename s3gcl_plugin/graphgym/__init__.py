"""The GraphGym integration: the plugin host, the registered components and the runner.

Importing this package registers nothing. Each name imports its module on first use, and
`__init__.pyi` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
