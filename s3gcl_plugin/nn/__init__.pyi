from .chebyshev_filter import ChebyshevFilter as ChebyshevFilter
from .cosine_cheb_conv import CosineChebConv as CosineChebConv
from .mlp_encoder import MLPEncoder as MLPEncoder
from .readout import Readout as Readout
