"""Rules that spell ops in those that have kernels, some of which only this engine knows."""
