"""S3GCL (Wan et al., ICML 2024): an MLP trained against spectral views of a graph."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
