"""The Starlette app."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from jitney.errors import ServingError
from jitney.protocols.catalog import Catalog
from jitney.protocols.http import routes
from jitney.protocols.http.errors import error_reply
from jitney.protocols.http.exchange import Endpoint, response_of
from jitney.protocols.http.openapi import describe


def create_app(catalog: Catalog, *, predictions: bool) -> Starlette:
    """Without `predictions`, the app for the metrics port, which a mesh may leave unguarded."""
    table = routes.ALL if predictions else routes.MONITORING

    async def openapi(_: Request) -> Response:
        return JSONResponse(describe(table, [service.name for service in catalog]))

    async def stray(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        message = f"{request.method} {request.url.path}: {error.detail.lower()}; {catalog.directions()}"
        response = response_of(error_reply(ServingError(error.status_code, message), request.url.path))
        response.headers.update(error.headers or {})
        return response

    served = [Route(route.path, Endpoint(route.handler, catalog), methods=route.methods.split()) for route in table]
    return Starlette(routes=[*served, Route("/openapi.json", openapi)], exception_handlers={HTTPException: stray})
