"""How quickly the operator acts, on the real Kubernetes that `tests/cluster/run --exec` starts."""
