from .benchmarks import load_benchmark as load_benchmark
from .csbm import CSBM as CSBM
from .csbm import CSBMOptions as CSBMOptions
from .csbm import sample_csbm as sample_csbm
