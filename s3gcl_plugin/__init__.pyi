from .errors import InputError as InputError
from .methods.gsr.transform import GSR as GSR
from .methods.s3gcl.method import S3GCL as S3GCL
from .pipeline.estimator import S3GCLEstimator as S3GCLEstimator
from .pipeline.estimator import S3GCLRegressor as S3GCLRegressor
from .pipeline.refining import refine_edges as refine_edges
from .pipeline.serving.model import Model as Model
from .tables.options import TableOptions as TableOptions
