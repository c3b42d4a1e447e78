"""Is `jitney_load` right, and does a fleet scale well by it? `accuracy` measures the one, and `simulate` the other."""
