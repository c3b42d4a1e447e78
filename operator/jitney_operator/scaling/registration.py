"""Keep the APIService in place, unless someone else serves the group or the chart wants none."""

import logging

from jitney_operator import kinds
from jitney_operator.cluster import Cluster
from jitney_operator.installation import Installation
from jitney_operator.kinds import Key, Manifest
from jitney_operator.manifests.api_service import API_SERVICE_NAME, METRICS_GROUP, api_service, backend_of
from jitney_operator.scaling.certificate import shared_certificates
from jitney_operator.settings import Mode

log = logging.getLogger(__name__)

# An HPA reads only one version of the group, so ours would shadow an adapter that serves the older one.
_NAMES = (API_SERVICE_NAME, f"v1beta1.{METRICS_GROUP}")


async def register(cluster: Cluster, installation: Installation, mode: Mode) -> str | None:
    """Returns who serves the group, if it is someone else."""
    found = [live for name in _NAMES if (live := await cluster.get(kinds.API_SERVICE, Key("", name)))]
    ours = next((live for live in found if backend_of(live) == installation.key), None)
    rival = next((live for live in found if live is not ours), None)
    if rival or mode is Mode.DIRECT:
        if ours:
            await cluster.delete(kinds.API_SERVICE, ours)
            log.info("Withdrew %s", API_SERVICE_NAME)
        return f"The APIService {Key.of(rival)} ({backend_of(rival)})" if rival else None

    certificates = await shared_certificates(cluster, installation)
    wanted = api_service(installation.key, installation.owner, certificates.bundle)
    if ours is None or not _matches(ours, wanted):
        await cluster.apply_over(kinds.API_SERVICE, wanted, ours)
        log.info("Registered %s", API_SERVICE_NAME)
    return None


def _matches(live: Manifest, wanted: Manifest) -> bool:
    owners = live["metadata"].get("ownerReferences", [])
    return wanted["spec"].items() <= live["spec"].items() and wanted["metadata"]["ownerReferences"][0] in owners
