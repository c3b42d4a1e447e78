"""Serve the load of each model on custom.metrics.k8s.io, so that an HPA needs no Prometheus."""
