"""The front process's life: listen, load, serve, drain."""

import asyncio
import gc
import logging
import signal
from dataclasses import dataclass

from jitney.cli.target import Target
from jitney.formats.interface import Placement
from jitney.protocols.http import HttpServer, listen
from jitney.scheduling.service import Service
from jitney.sources.fetch import fetch
from jitney.workers import cpus, devices
from jitney_spec import pod

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    host: str
    port: int
    metrics_port: int | None
    device: str
    in_cluster: bool


async def run(target: Target, options: Options) -> None:
    service = Service(target.resource)
    sockets = [listen(options.host, options.port, "--port")]
    if options.metrics_port is not None:
        sockets.append(listen(options.host, options.metrics_port, "--metrics-port"))
    host = f"[{options.host}]" if ":" in options.host else options.host
    urls = [f"http://{host}:{socket.getsockname()[1]}" for socket in sockets]
    log.info("Listening on %s, with metrics on %s/metrics", urls[0], urls[-1])

    lame_duck_s = pod.LAME_DUCK_S if options.in_cluster else 0
    servers = {
        socket: HttpServer({service.name: service}, predictions=socket is sockets[0], lame_duck_s=lame_duck_s)
        for socket in sockets
    }
    serving = asyncio.gather(*(server.serve([socket]) for socket, server in servers.items()))
    loading = asyncio.create_task(_load(service, target, options, urls[0]))

    def stop() -> None:
        loading.cancel()
        for server in servers.values():
            if service.signature is None:  # Nothing was ever routed here, so there is nothing to wait for.
                server.config.timeout_lame_duck = 0
            server.force_exit, server.should_exit = server.should_exit, True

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
        await serving
        await service.stop()


async def _load(service: Service, target: Target, options: Options, url: str) -> None:
    spec, in_cluster = target.resource.spec, options.in_cluster
    hidden = devices.hides_gpus(spec, options.device, in_cluster=in_cluster)
    assigned = devices.assign(spec, options.device, 0 if hidden else await devices.count_gpus(), in_cluster=in_cluster)
    threads = cpus.threads_per_worker(len(assigned))

    log.info("Loading %s on %s; threads per worker: %d", spec.model.uri, ", ".join(assigned), threads)
    files = await fetch(spec.model, target.base, in_cluster=in_cluster)
    await service.start(
        [Placement(spec, files.path, device, threads, files.artifacts, files.python, hidden) for device in assigned]
    )
    gc.freeze()
    log.info("Ready: POST to %s/predictions/%s", url, service.name)
