from .method import S3GCL as S3GCL
from .options import S3GCLOptions as S3GCLOptions
