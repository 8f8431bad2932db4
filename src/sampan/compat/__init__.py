"""The `paddle` alias, and Paddle's private module paths that third-party code imports."""
