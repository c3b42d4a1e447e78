import pytest

from jitney.errors import StartupError
from jitney.telemetry import traces

ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318"}


@pytest.mark.parametrize(
    ("environment", "exporters"),
    [
        ({}, []),
        ({"OTEL_SERVICE_NAME": "mine", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": "http://127.0.0.1:4318"}, []),
        (ENDPOINT, ["otlp"]),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:4318/v1/traces"}, ["otlp"]),
        ({"OTEL_TRACES_EXPORTER": "otlp, console"}, ["otlp", "console"]),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "none"}, []),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "True"}, []),
    ],
)
def test_the_standard_variables_turn_tracing_on(environment, exporters):
    assert traces.exporters(environment) == exporters


@pytest.mark.parametrize(
    ("exporter", "protocol", "message"),
    [("pigeon", "", "no exporter named pigeon"), ("otlp", "http/json", "to http/protobuf or grpc")],
)
def test_a_way_to_send_that_does_not_exist_stops_the_server(monkeypatch, exporter, protocol, message):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", exporter)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    with pytest.raises(StartupError, match=message):
        traces.configure()
