"""Carry out a plan, sending only what could change something."""

import logging
from dataclasses import dataclass, field

from jitney_operator.cluster import COUNT_MANAGER, ApiError, Cluster
from jitney_operator.kinds import Key, Manifest
from jitney_operator.objects import digest
from jitney_operator.reconcile.plan import Apply, Change, Delete, Scale
from jitney_operator.verdict import Verdict, stalled

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    wrote: bool = False
    refusal: Verdict | None = None


@dataclass
class Writer:
    """For one model's objects."""

    cluster: Cluster
    # Only the API server can compare a manifest with an object, which it has defaulted and normalised. So it is
    # asked once, and again whenever either of the two has changed.
    _settled: dict[tuple[str, Key], str] = field(default_factory=dict)

    async def carry_out(self, changes: list[Change]) -> Outcome:
        outcome = Outcome()
        for change in changes:
            if isinstance(change, Apply) and self._is_settled(change):
                continue
            try:
                await self._send(change)
                outcome.wrote = True
            except ApiError as error:
                if not error.is_refusal:
                    raise
                # The rest still goes ahead: a bad pod setting must not keep a model from being suspended.
                message = f"Kubernetes refused the model's {change.kind.name}: {error}"
                outcome.refusal = outcome.refusal or stalled("Refused", message)
        return outcome

    async def _send(self, change: Change) -> None:
        match change:
            case Apply(kind, manifest, live):
                applied = await self.cluster.apply_over(kind, manifest, live)
                self._settled[kind.name, Key.of(manifest)] = _fingerprint(manifest, applied)
                if live is None or _fingerprint(manifest, live) != _fingerprint(manifest, applied):
                    log.info("%s %s %s", "Updated" if live else "Created", kind.name, Key.of(manifest))
            case Scale(manifest, kind):
                await self.cluster.apply(kind, manifest, subresource="scale", manager=COUNT_MANAGER)
                log.info("Scaled %s to %d", Key.of(manifest), manifest["spec"]["replicas"])
            case Delete(kind, live):
                await self.cluster.delete(kind, live)
                self._settled.pop((kind.name, Key.of(live)), None)
                log.info("Deleted %s %s", kind.name, Key.of(live))

    def _is_settled(self, change: Apply) -> bool:
        settled = self._settled.get((change.kind.name, Key.of(change.manifest)))
        return change.live is not None and settled == _fingerprint(change.manifest, change.live)


def _fingerprint(manifest: Manifest, live: Manifest) -> str:
    metadata = [live["metadata"].get(name) for name in ("uid", "labels", "annotations", "ownerReferences")]
    # An EndpointSlice has these in place of a spec. A ConfigMap has none, and ours are immutable.
    return digest([manifest, metadata, *(live.get(name) for name in ("spec", "ports", "endpoints"))])
