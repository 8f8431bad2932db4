"""Tensors, primitive ops and the tape: everything that eager and captured code share."""

import time

# These three add their members to Tensor.
from sampan.runtime import members, operators, protocols
from sampan.runtime.processors import limit_blas

IMPORTED_AT = time.time()
limit_blas()
