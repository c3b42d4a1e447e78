"""The Grafana dashboards and Prometheus alerts that the chart ships, as code. `make generate` writes them."""
