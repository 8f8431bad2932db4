"""Settings for the whole suite."""

import os

# Tests neither read nor fill the user's cache of compiled models.
os.environ["SAMPAN_CACHE_DIR"] = ""
# JAX computes on the first, and the others stand in for GPUs.
os.environ["JAX_NUM_CPU_DEVICES"] = "3"
