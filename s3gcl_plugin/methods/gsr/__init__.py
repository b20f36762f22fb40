"""GSR (Zhao et al., WSDM 2023): refining a graph's edges once, before any GNN is trained."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
