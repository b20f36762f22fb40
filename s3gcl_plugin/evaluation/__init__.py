"""Evaluation of frozen embeddings: the linear probe, clustering, metrics and targets."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
