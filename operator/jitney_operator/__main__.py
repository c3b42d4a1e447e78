"""Start the operator. Every replica watches and serves metrics; the one that holds the Lease also writes."""

import asyncio
import logging
import os
from typing import Any, cast

import aiohttp
import kopf

from jitney_operator import handlers, kinds
from jitney_operator.cluster import ApiError, connect
from jitney_operator.gauges import Gauges
from jitney_operator.installation import Installation
from jitney_operator.lease import Lease, Timing
from jitney_operator.reconcile.reconciler import Reconciler
from jitney_operator.scaling import server
from jitney_operator.scaling.registration import Registration
from jitney_operator.settings import Settings
from jitney_operator.work_queue import WorkQueue

_WORKERS = 8


async def operate(settings: Settings) -> None:
    async with connect() as cluster, aiohttp.ClientSession() as session:
        installation = await Installation.find(cluster, settings)
        # kopf looks for the CRD once, and without it would watch no model and say little. This fails instead.
        await cluster.find(kinds.MODEL, settings.namespace)

        gauges = Gauges(session)
        queue = WorkQueue()
        registration = Registration(cluster, installation, on_change=queue.add_all)
        reconciler = Reconciler(cluster, gauges, settings.images, metrics_rival=lambda: registration.rival)
        lease = Lease(cluster, installation, settings.pod_name, Timing())

        async def write() -> None:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(registration.keep())
                tasks.create_task(queue.run(reconciler.reconcile, _WORKERS))

        watches = await kopf.spawn_tasks(
            registry=handlers.registry(queue.add),
            settings=handlers.settings(),
            clusterwide=True,
            standalone=True,
            identity=cast(Any, settings.pod_name),  # kopf would look up the user's name, and our uid has none.
        )
        ours = [asyncio.create_task(job) for job in (server.serve(cluster, gauges, installation), lease.lead(write))]
        # On SIGTERM, or when any of these fails, kopf cancels the rest.
        await kopf.run_tasks([*watches, *ours])


def main() -> None:
    settings = Settings.from_environment(os.environ)
    logging.basicConfig(level=settings.log_level, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    if settings.log_level != "DEBUG":
        logging.getLogger("kopf.objects").setLevel(logging.WARNING)  # It reports every event that it hands over.
    try:
        asyncio.run(operate(settings))
    except ApiError as error:
        raise SystemExit(f"Cannot start: {error}. Check that the chart's CRD and RBAC are installed.") from None


if __name__ == "__main__":
    main()
