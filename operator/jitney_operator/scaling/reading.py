"""Ask a model's replicas for their demand: for the operator's own use, and for an HPA's."""

import asyncio

from jitney_operator import kinds
from jitney_operator.cluster import Cluster
from jitney_operator.gauges import Gauges
from jitney_operator.kinds import Key
from jitney_operator.manifests.metadata import is_owned_by
from jitney_operator.observe import pods_of
from jitney_operator.observed import Observed, Reading, ready
from jitney_operator.scaling.measure import measure, replicas_for
from jitney_operator.scaling.surge import despite_surge
from jitney_spec import InferenceModel, SpecError, parse
from jitney_spec.cluster import DEFAULT_TARGETS
from jitney_spec.demand import Demand

_UNUSED = Demand(load=[0], queue_depth=[0], concurrency=[0], latency=[0])


class NoValueError(Exception):
    """There is no number to give. An HPA then keeps the count where it is."""


async def read(gauges: Gauges, model: InferenceModel, observed: Observed, metric: str | None = None) -> Reading:
    reports = await asyncio.gather(*map(gauges.demand, ready(observed.pods)))
    return reading_of(model, observed.replicas, reports, metric or model.spec.scaling.metric)


def reading_of(model: InferenceModel, replicas: int, reports: list[Demand | None], metric: str) -> Reading:
    value = needed = None
    if metric in DEFAULT_TARGETS:
        target = _target(model, metric)
        # A replica too young to have a history has had no work. Taken for a silent one, it would raise the count.
        histories = [_UNUSED if report and not report.load else report for report in reports]
        if (value := measure(histories, metric, target)) is not None:
            needed = replicas_for(value, metric, target, current=replicas, ready=len(reports))
    return Reading(
        value,
        needed,
        idle_s=min((report.idle_s if report else 0.0 for report in reports), default=0.0),
        asked=len(reports),
        silent=reports.count(None),
        has_old_runtime=any(report and "idle_s" not in report.model_fields_set for report in reports),
    )


async def value_for_autoscaler(cluster: Cluster, gauges: Gauges, key: Key, metric: str) -> float:
    document, deployment = await asyncio.gather(cluster.get(kinds.MODEL, key), cluster.get(kinds.DEPLOYMENT, key))
    if document is None:
        raise NoValueError(f"there is no InferenceModel {key}")
    try:
        model = parse(document)
    except SpecError as error:
        raise NoValueError(f"{key} is not valid: {error}") from None
    own = deployment if deployment and is_owned_by(model, deployment) else None
    observed = Observed(deployment=own, pods=await pods_of(cluster, own))
    reading = await read(gauges, model, observed, metric)
    if reading.value is None:
        raise NoValueError(reading.why_no_value(metric))
    if metric != model.spec.scaling.metric or not observed.is_rolling_out:
        return reading.value
    value = despite_surge(reading.value, metric, _target(model, metric), observed.replicas)
    if value is None:
        raise NoValueError("the count is right, and is held while a rollout adds a pod to it")
    return value


def _target(model: InferenceModel, metric: str) -> float:
    return model.spec.scaling.target_in_force if metric == model.spec.scaling.metric else DEFAULT_TARGETS[metric]
