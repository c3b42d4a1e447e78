"""Keep the APIService in place, unless someone else serves the group."""

import asyncio
import logging
from collections.abc import Callable

from jitney_operator import kinds
from jitney_operator.cluster import ApiError, Cluster
from jitney_operator.installation import Installation
from jitney_operator.kinds import Key, Manifest
from jitney_operator.manifests.api_service import API_SERVICE_NAME, METRICS_GROUP, api_service, backend_of
from jitney_operator.scaling.certificate import shared_certificate

log = logging.getLogger(__name__)

# An HPA reads only one version of the group, so ours would shadow an adapter that serves the older one.
_NAMES = (API_SERVICE_NAME, f"v1beta1.{METRICS_GROUP}")
# Polled, because a watch would need the right to list every APIService.
_POLL_S = 5


class Registration:
    def __init__(self, cluster: Cluster, installation: Installation, on_change: Callable[[], None]) -> None:
        self._cluster = cluster
        self._installation = installation
        self._on_change = on_change
        self.rival: str | None = None
        """Who serves the group, if it is not us."""

    async def keep(self) -> None:
        while True:
            try:
                await self._register()
            except ApiError as error:
                log.warning("Could not register the metrics API: %s", error)
            await asyncio.sleep(_POLL_S)

    async def _register(self) -> None:
        service = self._installation.key
        found = [live for name in _NAMES if (live := await self._cluster.get(kinds.API_SERVICE, Key("", name)))]
        ours = next((live for live in found if backend_of(live) == service), None)
        rival = next((live for live in found if live is not ours), None)
        self._note(rival)
        if rival:
            if ours:
                await self._cluster.delete(kinds.API_SERVICE, ours)
            return

        certificate = await shared_certificate(self._cluster, self._installation)
        wanted = api_service(service, self._installation.owner, certificate.pem)
        if ours is None or not _matches(ours, wanted):
            await self._cluster.apply_over(kinds.API_SERVICE, wanted, ours)
            log.info("Registered %s", API_SERVICE_NAME)

    def _note(self, rival: Manifest | None) -> None:
        described = f"The APIService {Key.of(rival)} ({backend_of(rival)})" if rival else None
        if described != self.rival:
            self.rival = described
            self._on_change()
            if described:
                log.warning("%s is someone else's and is left alone, so no model can scale with its load", described)


def _matches(live: Manifest, wanted: Manifest) -> bool:
    owners = live["metadata"].get("ownerReferences", [])
    return wanted["spec"].items() <= live["spec"].items() and wanted["metadata"]["ownerReferences"][0] in owners
