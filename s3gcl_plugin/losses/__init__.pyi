from .contrastive import info_nce as info_nce
from .cross_pass import CrossPassLoss as CrossPassLoss
from .cross_pass import Loss as Loss
from .cross_pass import Positives as Positives
from .cross_pass import Views as Views
from .functional import cross_pass_loss as cross_pass_loss
