"""The routes of custom.metrics.k8s.io."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from jitney_operator import kinds
from jitney_operator.cluster import ApiError, Cluster
from jitney_operator.kinds import Key, Manifest
from jitney_operator.manifests.api_service import METRICS_GROUP, METRICS_VERSION
from jitney_operator.manifests.autoscaler import LOAD_METRIC, quantity
from jitney_operator.scaling.access import FrontProxy, is_allowed
from jitney_operator.scaling.load import NoLoadError

_API_VERSION = f"{METRICS_GROUP}/{METRICS_VERSION}"
_RESOURCE = f"{kinds.MODEL.plural}.{kinds.MODEL.group}"
_NAME = "[a-z0-9-]+"
_HEALTH = "/healthz"


def application(cluster: Cluster, proxy: FrontProxy, load_of: Callable[[Key], Awaitable[float]]) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path == _HEALTH:
            return await handler(request)
        user = proxy.identify(request)
        if user is None:
            return _failure(HTTPStatus.UNAUTHORIZED, "call this API through the Kubernetes API server")
        try:
            # Discovery is not reviewed: the API server reads it as a user with no rights, and refusing that
            # would hide the API from every HPA, and keep any namespace from being deleted.
            if "name" in request.match_info and not await is_allowed(cluster, user, _action(request)):
                return _failure(HTTPStatus.FORBIDDEN, f"{user['user']} may not get {request.path}")
            return await handler(request)
        except NoLoadError as error:
            return _failure(HTTPStatus.NOT_FOUND, str(error))
        except ApiError as error:
            return _failure(HTTPStatus.SERVICE_UNAVAILABLE, str(error))

    async def load(request: web.Request) -> web.Response:
        key = Key(request.match_info["namespace"], request.match_info["name"])
        value = {
            "describedObject": {**kinds.MODEL.header, **key._asdict()},
            "metric": {"name": LOAD_METRIC},
            "value": quantity(await load_of(key)),
            "timestamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        }
        return web.json_response(
            {"apiVersion": _API_VERSION, "kind": "MetricValueList", "metadata": {}, "items": [value]}
        )

    app = web.Application(middlewares=[guard])
    root = f"/apis/{_API_VERSION}"
    app.router.add_get(_HEALTH, _health)
    app.router.add_get(root, _discovery)
    app.router.add_get(f"{root}/namespaces/{{namespace:{_NAME}}}/{_RESOURCE}/{{name:{_NAME}}}/{LOAD_METRIC}", load)
    return app


def _action(request: web.Request) -> Manifest:
    what = {"group": METRICS_GROUP, "version": METRICS_VERSION, "resource": _RESOURCE, "subresource": LOAD_METRIC}
    return {"resourceAttributes": {"verb": "get", **what, **request.match_info}}


async def _health(_: web.Request) -> web.Response:
    return web.Response(text="ok")


async def _discovery(_: web.Request) -> web.Response:
    # The same with no models: an empty list makes every kubectl command in the cluster print an error.
    metric = {
        "name": f"{_RESOURCE}/{LOAD_METRIC}",
        "singularName": "",
        "namespaced": True,
        "kind": "MetricValueList",
        "verbs": ["get"],
    }
    listing = {"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": _API_VERSION, "resources": [metric]}
    return web.json_response(listing)


def _failure(status: HTTPStatus, message: str) -> web.Response:
    body = {"status": "Failure", "code": status, "reason": status.phrase.replace(" ", ""), "message": message}
    return web.json_response({"apiVersion": "v1", "kind": "Status", "metadata": {}, **body}, status=status)
