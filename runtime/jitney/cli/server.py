"""The front process's life: listen, load, serve, drain."""

import asyncio
import gc
import logging
import signal
from collections.abc import Sequence
from dataclasses import dataclass

from jitney.cli.target import Target
from jitney.errors import StartupError
from jitney.formats.interface import Placement
from jitney.protocols.catalog import Catalog
from jitney.protocols.grpc.server import GrpcServer
from jitney.protocols.http.server import HttpServer
from jitney.protocols.sockets import address_of, listen
from jitney.scheduling.service import Service
from jitney.sources.fetch import fetch
from jitney.workers import cpus, devices
from jitney_spec import pod
from jitney_spec.uri import shown

log = logging.getLogger(__name__)

# A request leaves no cycles, so at Python's default of 700 the collector would mostly walk requests in flight.
_ALLOCATIONS_PER_COLLECTION = 20_000


@dataclass(frozen=True)
class Options:
    host: str
    port: int
    grpc_port: int
    metrics_port: int | None
    device: str
    in_cluster: bool


async def run(targets: Sequence[Target], options: Options) -> None:
    catalog = Catalog(Service(target.resource) for target in targets)
    sockets = [listen(options.host, options.port, "--port")]
    if options.metrics_port is not None:
        sockets.append(listen(options.host, options.metrics_port, "--metrics-port"))
    grpc = GrpcServer(catalog, options.host, options.grpc_port)
    await grpc.start()
    urls = [f"http://{address_of(socket)}" for socket in sockets]
    log.info("Listening on %s, with gRPC on %s and metrics on %s/metrics", urls[0], grpc.address, urls[-1])

    lame_duck_s = pod.LAME_DUCK_S if options.in_cluster else 0
    drain_s = max(service.timeout_s for service in catalog) + 1
    servers = {
        socket: HttpServer(catalog, predictions=socket is sockets[0], lame_duck_s=lame_duck_s, drain_s=drain_s)
        for socket in sockets
    }
    stopping = asyncio.Event()

    async def serve_grpc() -> None:
        await stopping.wait()
        await asyncio.sleep(next(iter(servers.values())).config.timeout_lame_duck)
        await grpc.drain(drain_s)

    serving = [asyncio.create_task(server.serve([socket])) for socket, server in servers.items()]
    serving_grpc = asyncio.create_task(serve_grpc())
    loading = asyncio.create_task(_load_all(catalog, targets, options, urls[0]))

    def stop() -> None:
        loading.cancel()
        for server in servers.values():
            if not any(service.signature for service in catalog):  # Nothing was ever routed here.
                server.config.timeout_lame_duck = 0
            server.force_exit, server.should_exit = stopping.is_set(), True
        if stopping.is_set():
            serving_grpc.cancel()
        stopping.set()

    def on_signal() -> None:
        log.info("Stopping, once the requests in flight are answered. A second signal stops at once.")
        stop()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    try:
        await loading
    except asyncio.CancelledError:
        pass
    except BaseException:
        stop()
        raise
    finally:
        await asyncio.wait([*serving, serving_grpc])
        await asyncio.gather(*(service.stop() for service in catalog))


async def _load_all(catalog: Catalog, targets: Sequence[Target], options: Options, url: str) -> None:
    specs, choice, in_cluster = [target.resource.spec for target in targets], options.device, options.in_cluster
    hidden = [devices.hides_gpus(spec, choice, in_cluster=in_cluster) for spec in specs]
    gpus = 0 if all(hidden) else await devices.count_gpus()
    assigned = [
        devices.assign(spec, choice, 0 if hide else gpus, in_cluster=in_cluster)
        for spec, hide in zip(specs, hidden, strict=True)
    ]
    threads = cpus.threads_per_worker(sum(map(len, assigned)))

    async def load(service: Service, target: Target, places: list[str], hide: bool) -> None:
        spec = target.resource.spec
        log.info("Loading %s on %s; threads per worker: %d", shown(spec.model.uri), ", ".join(places), threads)
        try:
            files = await fetch(spec.model, target.base, in_cluster=in_cluster)
            await service.start(
                [Placement(spec, files.path, place, threads, files.artifacts, files.python, hide) for place in places]
            )
        except StartupError as error:
            raise StartupError(f"{service.name}: {error}" if len(targets) > 1 else error) from None

    try:
        async with asyncio.TaskGroup() as loads:
            for arguments in zip(catalog, targets, assigned, hidden, strict=True):
                loads.create_task(load(*arguments))
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    for service in catalog:
        log.info("Ready: POST to %s/predictions/%s", url, service.name)
