"""The XLA back end. Importing it imports JAX, so nothing does until a graph is to run there."""

from sampan.compiler.backends.xla import control, elementwise, images, layout, reduction
from sampan.compiler.backends.xla.computation import Engine
from sampan.compiler.backends.xla.gpu import GpuPartitioner
from sampan.compiler.backends.xla.partition import XLA_SEGMENT, XlaPartitioner
from sampan.compiler.backends.xla.support import refused_nodes
from sampan.compiler.backends.xla.table import LOWERINGS
