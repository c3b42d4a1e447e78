"""Measure the demand on each model, and serve it on custom.metrics.k8s.io, so that an HPA needs no Prometheus."""
