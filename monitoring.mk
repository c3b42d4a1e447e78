# Dashboards, alerts and the CLI's reference. Included by the Makefile.

.PHONY: monitoring check-monitoring

generate: monitoring
monitoring: setup
	$(BIN)/python -m monitoring

check-generated: check-monitoring
check-monitoring: setup
	$(BIN)/python -m monitoring --check
