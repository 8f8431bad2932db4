"""Settings for the whole suite."""

import os

# Tests neither read nor fill the user's cache of compiled models.
os.environ["SAMPAN_CACHE_DIR"] = ""
