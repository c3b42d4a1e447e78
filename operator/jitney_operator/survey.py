"""Keep the leader's picture of its cluster up to date: who serves the metrics API, and where the activators are."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from ipaddress import ip_address

from jitney_operator import kinds
from jitney_operator.cluster import ApiError, Cluster
from jitney_operator.installation import Installation
from jitney_operator.manifests.activator_slice import SERVICE_LABEL, ready_addresses
from jitney_operator.scaling.registration import register
from jitney_operator.settings import Settings, Site

log = logging.getLogger(__name__)

# Polled, because a watch would need the right to list every APIService.
_REGISTER_S = 5
# Well inside the time for which a stopping pod of the operator still takes connections.
_FIND_ACTIVATORS_S = 1


class Survey:
    def __init__(
        self, cluster: Cluster, installation: Installation, settings: Settings, on_change: Callable[[Site, Site], None]
    ) -> None:
        self._cluster = cluster
        self._installation = installation
        self._own_address = settings.pod_ip
        self._on_change = on_change
        self.site = replace(settings.site, activators=(settings.pod_ip,))

    async def take(self) -> None:
        """Before the first pass, which would otherwise make objects that the next one deletes."""
        await _attempt(self._register)
        await _attempt(self._find_activators)

    async def keep(self) -> None:
        async def repeat(look: Callable[[], Awaitable[None]], every_s: float) -> None:
            while True:
                await asyncio.sleep(every_s)
                await _attempt(look)

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(repeat(self._register, _REGISTER_S))
            tasks.create_task(repeat(self._find_activators, _FIND_ACTIVATORS_S))

    async def _register(self) -> None:
        rival = await register(self._cluster, self._installation, self.site.mode)
        if rival and rival != self.site.metrics_rival:
            log.info("%s is someone else's, and is left alone", rival)
        self._note(replace(self.site, metrics_rival=rival))

    async def _find_activators(self) -> None:
        namespace, name = self._installation.key
        slices = await self._cluster.find(kinds.ENDPOINT_SLICE, namespace, labels=f"{SERVICE_LABEL}={name}")
        family = ip_address(self._own_address).version
        found = sorted(each for each in ready_addresses(slices) if ip_address(each).version == family)
        self._note(replace(self.site, activators=tuple(found or [self._own_address])))

    def _note(self, site: Site) -> None:
        before, self.site = self.site, site
        if site != before:
            self._on_change(before, site)


async def _attempt(look: Callable[[], Awaitable[None]]) -> None:
    try:
        await look()
    except ApiError as error:
        log.warning("Will try again: %s", error)
