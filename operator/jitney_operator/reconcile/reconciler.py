"""One pass over one model."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime

from jitney_operator import kinds
from jitney_operator.cluster import Cluster
from jitney_operator.gauges import Gauges
from jitney_operator.kinds import Key, Manifest
from jitney_operator.objects import is_deleted
from jitney_operator.observe import observe
from jitney_operator.reconcile.plan import plan
from jitney_operator.reconcile.writer import Writer
from jitney_operator.settings import Images
from jitney_operator.status.report import Report, event_for, report
from jitney_operator.verdict import Phase, stalled
from jitney_spec import InferenceModel, SpecError, parse

log = logging.getLogger(__name__)

# Watches bring most passes. These catch the rest: a deadline, a pod's events, a namesake that went, a lost event.
_LOOK_AGAIN_S = {Phase.RECONCILING: 5, Phase.STALLED: 15, Phase.READY: 300, Phase.SUSPENDED: 300}
# No event tells that a replica has found its latencyTarget out of reach.
_READ_LATENCY_TARGET_S = 60


class Reconciler:
    def __init__(
        self, cluster: Cluster, gauges: Gauges, images: Images, metrics_rival: Callable[[], str | None]
    ) -> None:
        self._cluster = cluster
        self._gauges = gauges
        self._images = images
        self._metrics_rival = metrics_rival
        self._writers: dict[Key, Writer] = {}

    async def reconcile(self, key: Key) -> float | None:
        document = await self._cluster.get(kinds.MODEL, key)
        if document is None or is_deleted(document):
            self._writers.pop(key, None)
            return None  # The garbage collector removes what it owned.
        now = datetime.now(UTC)
        try:
            model = parse(document)
        except SpecError as error:
            found = Report(stalled("InvalidSpec", str(error)))
        else:
            found = await self._converge(key, model, now)
        await self._publish(document, found, now)
        if found.verdict.phase is Phase.READY and "latencyTarget" in document["spec"]:
            return _READ_LATENCY_TARGET_S
        return _LOOK_AGAIN_S[found.verdict.phase]

    async def _converge(self, key: Key, model: InferenceModel, now: datetime) -> Report:
        observed = await observe(self._cluster, self._gauges, model)
        planned = plan(model, observed, self._images)
        outcome = await self._writers.setdefault(key, Writer(self._cluster)).carry_out(planned.changes)
        if outcome.wrote:
            observed = await observe(self._cluster, self._gauges, model)
        return report(model, observed, planned.obstacle or outcome.refusal, self._metrics_rival(), now)

    async def _publish(self, document: Manifest, found: Report, now: datetime) -> None:
        status = found.as_status(document, now)
        if status == document.get("status"):
            return
        metadata = {name: document["metadata"][name] for name in ("namespace", "name", "uid")}
        update = {**kinds.MODEL.header, "metadata": metadata, "status": status}
        await self._cluster.apply(kinds.MODEL, update, subresource="status")
        if event := event_for(document, found.verdict, now):
            log.info("%s: %s", Key.of(document), found.verdict.reason)
            await self._cluster.create(kinds.EVENT, event)
