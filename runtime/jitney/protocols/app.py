"""The Starlette routes."""

import asyncio
from collections.abc import Mapping
from http import HTTPStatus

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from jitney.bodies.encode import Reply
from jitney.errors import ServingError
from jitney.protocols.errors import error_reply
from jitney.protocols.prediction import CLIENT_CLOSED_REQUEST, NEVER_QUEUED, Prediction
from jitney.scheduling.service import Service

MAX_BODY_BYTES = 256 * 2**20


class Routes:
    def __init__(self, services: Mapping[str, Service]) -> None:
        self._services = services
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        for service in services.values():
            self._registry.register(service.metrics)

    def app(self, *, predictions: bool) -> Starlette:
        """Without `predictions`, the app for the metrics port, which a mesh may leave unguarded."""
        routes = [
            Route("/predictions/{model}", self._predict, methods=["POST", "PUT"]),
            Route("/v2/health/live", self._live),
            Route("/v2/health/ready", self._ready),
            Route("/ping", self._ping),
            Route("/metrics", self._metrics),
        ]
        return Starlette(routes=routes if predictions else routes[1:], exception_handlers={HTTPException: self._stray})

    async def _predict(self, request: Request) -> Response:
        name = request.path_params["model"]
        if name not in self._services:
            error = ServingError(HTTPStatus.NOT_FOUND, f"there is no model named {name!r}; {self._directions()}")
            status, headers, body = error_reply(error, "ModelNotFoundException")
            return _response((status, (*headers, *NEVER_QUEUED), body))

        replied: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        prediction = Prediction(self._services[name], replied.set_result)
        try:
            prediction.start(request.scope["headers"], await _read_body(request))
        except ServingError as error:
            prediction.refuse(error)
        except ClientDisconnect:
            return Response(status_code=CLIENT_CLOSED_REQUEST)

        hung_up = asyncio.ensure_future(request.receive())  # After the body, the only message is a disconnect.
        try:
            await asyncio.wait((replied, hung_up), return_when=asyncio.FIRST_COMPLETED)
        finally:
            hung_up.cancel()
            prediction.cancel()
        return _response(replied.result()) if replied.done() else Response(status_code=CLIENT_CLOSED_REQUEST)

    async def _live(self, _: Request) -> Response:
        return Response()

    async def _ready(self, _: Request) -> Response:
        return Response(status_code=HTTPStatus.OK if self._all_ready() else HTTPStatus.SERVICE_UNAVAILABLE)

    async def _ping(self, _: Request) -> Response:
        if self._all_ready():
            return JSONResponse({"status": "Healthy"})
        return JSONResponse({"status": "Unhealthy"}, HTTPStatus.SERVICE_UNAVAILABLE)

    async def _metrics(self, request: Request) -> Response:
        encoder, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encoder(self._registry), headers={"content-type": content_type})

    async def _stray(self, request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        message = f"{request.method} {request.url.path}: {error.detail.lower()}; {self._directions()}"
        response = _response(error_reply(ServingError(error.status_code, message)))
        response.headers.update(error.headers or {})
        return response

    def _all_ready(self) -> bool:
        return all(service.ready for service in self._services.values())

    def _directions(self) -> str:
        return "POST requests to " + " or ".join(f"/predictions/{name}" for name in self._services)


async def _read_body(request: Request) -> memoryview:
    """Writable, so that a model's array can be a view of it."""
    body = bytearray()
    if int(request.headers.get("content-length", 0)) <= MAX_BODY_BYTES:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                break
        else:
            return memoryview(body)
    message = f"the body is larger than {MAX_BODY_BYTES >> 20} MiB; send it as several requests"
    raise ServingError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)


def _response(reply: Reply) -> Response:
    status, headers, body = reply
    response = Response(body, status)
    response.raw_headers += headers
    return response
