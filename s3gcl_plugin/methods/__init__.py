"""S3GCL, GSR, the baselines and their training loop. None of them needs GraphGym."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
