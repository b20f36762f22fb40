"""Contrastive losses: InfoNCE and S3GCL's cross-pass loss.

Each name imports its module on first use. `__init__.pyi` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
