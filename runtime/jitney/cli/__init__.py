"""The `jitney` command."""
