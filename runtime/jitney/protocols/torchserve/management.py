"""What the management API does, whichever transport asks."""

import asyncio
import json
import logging
from collections.abc import Coroutine, Mapping
from http import HTTPStatus
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from jitney.errors import ServingError, StartupError, bad_input, unavailable
from jitney.formats.torchserve.editions import Plan
from jitney.formats.torchserve.signature import TorchServeError
from jitney.hosting.catalog import AlreadyLoaded, ModelNotFound
from jitney.hosting.loader import Loader
from jitney.protocols.call import Call
from jitney.protocols.rows.fields import Fields
from jitney.protocols.torchserve.description import History, describe, plan_of
from jitney.protocols.torchserve.requests import Chosen, Describing, Listing, Registering, Request, Scaling
from jitney.protocols.torchserve.store import CannotDownload, NoSuchArchive, Store
from jitney.scheduling.service import Service

log = logging.getLogger(__name__)

Values = Mapping[str, Any]


class Outcome(NamedTuple):
    """Of a request that changes something."""

    text: str
    status: int = HTTPStatus.OK


_UNDER_WAY = Outcome("Processing worker updates...", HTTPStatus.ACCEPTED)


class Management:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._histories: WeakKeyDictionary[Service, History] = WeakKeyDictionary()
        self._changes: set[asyncio.Task[None]] = set()

    async def list_models(self, loader: Loader, values: Values) -> dict[str, Any]:
        page = Listing.read(values)
        plans = sorted((name, plan.url) for name, one in loader.catalog.defaults.items() if (plan := plan_of(one)))
        end = page.next_page_token + (page.limit if 0 < page.limit <= 100 else 100)
        models = [{"modelName": name, "modelUrl": url} for name, url in plans[page.next_page_token : end]]
        return {"nextPageToken": str(end), "models": models} if end <= len(plans) else {"models": models}

    async def describe(self, loader: Loader, values: Values) -> list[dict[str, Any]]:
        request, catalog = Describing.read(values), loader.catalog
        is_all = request.model_version == "all"
        chosen = catalog.find(request.model_name, "" if is_all else request.model_version)
        documents = []
        for service in catalog.versions(chosen.name).values() if is_all else [chosen]:
            plan = _plan(service)
            own = {"customizedMetadata": await _own_description(service)} if request.customized else {}
            documents.append(describe(service, plan, self._history(service)) | own)
        return documents

    async def register(self, loader: Loader, values: Values) -> Outcome:
        self._need_model_api()
        request = Registering.read(values)
        _name_unhonoured(Registering, values)
        try:
            entry = await self._store.open(request.url, request.model_name)
            # The one setting for which TorchServe lets the archive beat the request.
            default = self._store.properties.default_workers_per_model
            workers = entry.own_workers or (default if request.initial_workers is None else request.initial_workers)
            entry = entry.requesting(request.tuning | {"minWorkers": workers}, request.handler)
            [service] = await loader.add(self._store.target(entry))
        except StartupError as error:
            raise _refusal(error) from None
        self._history(service).was_registered = True
        done = f'Model "{service.name}" Version: {service.version} registered with {workers} initial workers'
        if not workers:
            return Outcome(f"{done}. Scale it up before sending it requests.")

        async def start() -> None:
            try:
                await loader.scale(service, workers)
            except StartupError:
                if request.synchronous:
                    await loader.unload(service)
                raise

        return await self._change(start(), service, done, waits=request.synchronous)

    async def scale(self, loader: Loader, values: Values) -> Outcome:
        request = Scaling.read(values)
        if request.max_worker is not None and request.max_worker < request.min_worker:
            raise bad_input("max_worker is less than min_worker; raise it, or leave it out")
        service = self._find(loader, request)
        _name_unhonoured(Scaling, values)
        fewest, most = self._history(service).limits = request.min_worker, request.max_worker or request.min_worker
        workers = min(max(service.pool.wanted, fewest), most)
        version = f", version: {service.version}" if request.model_version else ""
        done = f"Workers scaled to {request.min_worker} for model: {service.name}{version}"
        return await self._change(loader.scale(service, workers), service, done, waits=request.synchronous)

    async def set_default(self, loader: Loader, values: Values) -> Outcome:
        service = self._find(loader, Chosen.read(values))
        loader.catalog.set_default(service)
        return Outcome(f'Default version successfully updated for model "{service.name}" to "{service.version}"')

    async def unregister(self, loader: Loader, values: Values) -> Outcome:
        self._need_model_api()
        service = self._find(loader, Chosen.read(values))
        if loader.catalog.find(service.name) is service and len(loader.catalog.versions(service.name)) > 1:
            message = f"{service.version} is the default version of {service.name}; make another the default first"
            raise TorchServeError(HTTPStatus.FORBIDDEN, message, "InvalidModelVersionException")
        return await self._change(loader.unload(service), service, f'Model "{service.name}" unregistered', waits=True)

    async def _change(self, change: Coroutine[Any, Any, None], service: Service, done: str, *, waits: bool) -> Outcome:
        """It runs to its end even if the caller hangs up."""

        def finished(task: asyncio.Task[None]) -> None:
            self._changes.discard(task)
            if not task.cancelled() and task.exception():
                log.error("%s: %s", service.name, task.exception())

        self._changes.add(task := asyncio.create_task(change))
        task.add_done_callback(finished)
        if not waits:
            await asyncio.sleep(0)  # So that it has begun, and the caller's next request waits for its workers.
            return _UNDER_WAY
        try:
            await asyncio.shield(task)
        except StartupError as error:
            raise ServingError(HTTPStatus.INTERNAL_SERVER_ERROR, str(error).partition("\n")[0]) from None
        return Outcome(done)

    def _find(self, loader: Loader, request: Chosen) -> Service:
        _plan(service := loader.catalog.find(request.model_name, request.model_version))
        return service

    def _history(self, service: Service) -> History:
        return self._histories.setdefault(service, History())

    def _need_model_api(self) -> None:
        if not self._store.properties.enable_model_api:
            message = "models cannot be registered or removed; start the server with --enable-model-api"
            raise ServingError(HTTPStatus.METHOD_NOT_ALLOWED, message)


def _plan(service: Service) -> Plan:
    if (plan := plan_of(service)) is None:
        raise unavailable("the model's archive is still being read; try again")
    return plan


async def _own_description(service: Service) -> Any:
    """What the handler's `describe_handle` returns."""
    with Call(service, {}) as call:
        rows = Fields(call.admit(), {}, None, added={"describe": "True"})
        _, _, body = rows.as_reply(await call.answers(rows))
    try:
        return json.loads(text := str(body, "utf-8", "replace"))
    except ValueError:
        return text


def _refusal(error: StartupError) -> ServingError:
    if isinstance(error, NoSuchArchive):
        return ModelNotFound(HTTPStatus.NOT_FOUND, str(error))
    if isinstance(error, AlreadyLoaded):
        return TorchServeError(HTTPStatus.CONFLICT, str(error), "ConflictStatusException")
    type_ = "DownloadArchiveException" if isinstance(error, CannotDownload) else "InvalidModelException"
    return TorchServeError(HTTPStatus.BAD_REQUEST, str(error), type_)


def _name_unhonoured(kind: type[Request], values: Values) -> None:
    if names := kind.unhonoured(values):
        log.warning("jitney does not honour the request's %s.", ", ".join(map(repr, names)))
