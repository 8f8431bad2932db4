"""Numbers for kernels. On a small array, NumPy takes twice as long with one of Python's.

They are exact, and leave the dtype of a result alone if that is float32 or wider.
"""

import numpy as np

ZERO, HALF, ONE, INFINITY = (np.array(number, np.float32) for number in (0, 0.5, 1, np.inf))
