from .options import GSROptions as GSROptions
from .refinement import refine_graph as refine_graph
from .transform import GSR as GSR
