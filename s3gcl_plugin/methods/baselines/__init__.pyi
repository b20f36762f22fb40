from .bgrl import BGRL as BGRL
from .bgrl import BGRLOptions as BGRLOptions
from .dgi import DGI as DGI
from .dgi import DGIOptions as DGIOptions
from .grace import GRACE as GRACE
from .grace import GRACEOptions as GRACEOptions
from .smoothed_features import SmoothedFeatures as SmoothedFeatures
