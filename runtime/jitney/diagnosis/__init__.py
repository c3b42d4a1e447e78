"""What `jitney explain`, `check` and `profile` conclude from their measurements. No clock and no I/O."""
