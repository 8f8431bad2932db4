"""Tensors, primitive ops and the tape: everything that eager and captured code share."""

# These three add their members to Tensor.
from sampan.runtime import members, operators, protocols
