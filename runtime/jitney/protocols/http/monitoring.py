"""Health and metrics, which the front answers whatever the models are doing."""

from http import HTTPStatus
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder

from jitney.bodies.encode import JSON, as_json
from jitney.protocols.http.exchange import Exchange
from jitney.telemetry.metrics import AllMetrics


async def live(exchange: Exchange) -> None:
    await _report(exchange, True, {"live": True})


async def ready(exchange: Exchange) -> None:
    await _report(exchange, exchange.catalog.ready, {"ready": exchange.catalog.ready})


async def model_ready(exchange: Exchange) -> None:
    service = exchange.service()
    await _report(exchange, service.ready, {"name": service.name, "ready": service.ready})


async def ping(exchange: Exchange) -> None:
    await _report(exchange, exchange.catalog.ready, {"status": "Healthy" if exchange.catalog.ready else "Unhealthy"})


async def metrics(exchange: Exchange) -> None:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(AllMetrics(service.metrics for service in exchange.catalog))
    encoder, content_type = choose_encoder(exchange.request.headers.get("accept", ""))
    await exchange.reply((HTTPStatus.OK, [(b"content-type", content_type.encode())], encoder(registry)))


async def _report(exchange: Exchange, well: bool, document: dict[str, Any]) -> None:
    await exchange.reply((HTTPStatus.OK if well else HTTPStatus.SERVICE_UNAVAILABLE, JSON, as_json(document)))
