"""What failures, overload and large requests cost a real server: `python -m benchmarks.strain`."""
