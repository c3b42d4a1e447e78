"""A model's load: the sum of what its replicas report."""

import asyncio
from collections.abc import Sequence
from statistics import fmean

from jitney_operator import kinds
from jitney_operator.cluster import Cluster
from jitney_operator.gauges import Gauges
from jitney_operator.kinds import Key
from jitney_operator.manifests.autoscaler import LOAD_METRIC
from jitney_operator.manifests.metadata import is_owned_by
from jitney_operator.observe import pods_of
from jitney_operator.observed import ready
from jitney_spec import SpecError, parse
from jitney_spec.pod import METRICS_PORT


class NoLoadError(Exception):
    """There is no number to give. An HPA then keeps the count where it is."""


async def model_load(cluster: Cluster, gauges: Gauges, key: Key) -> float:
    document, deployment = await asyncio.gather(cluster.get(kinds.MODEL, key), cluster.get(kinds.DEPLOYMENT, key))
    if document is None:
        raise NoLoadError(f"there is no InferenceModel {key}")
    try:
        model = parse(document)
    except SpecError as error:
        raise NoLoadError(f"{key} is not valid: {error}") from None
    pods = ready(await pods_of(cluster, deployment)) if deployment and is_owned_by(model, deployment) else []
    readings = await asyncio.gather(*(gauges.read(pod, LOAD_METRIC) for pod in pods))
    return total(readings, model.spec.scaling.target_in_force)


def total(readings: Sequence[float | None], target: float) -> float:
    """A replica that did not answer counts as at least on target, so its silence never removes a replica."""
    if not readings:
        raise NoLoadError("no replica is ready")
    known = [reading for reading in readings if reading is not None]
    if not known:
        raise NoLoadError(f"no replica answered; the operator must be able to reach their port {METRICS_PORT}")
    return sum(known) + (len(readings) - len(known)) * max(fmean(known), target)
