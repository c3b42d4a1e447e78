"""Read everything that concerns one model. Reads go to the API server, so none is stale."""

import asyncio
from dataclasses import replace

from jitney_operator import kinds
from jitney_operator.cluster import Cluster
from jitney_operator.gauges import Gauges
from jitney_operator.kinds import Key, Manifest
from jitney_operator.manifests.activator_slice import SERVICE_LABEL
from jitney_operator.manifests.autoscaler import is_aimed_at
from jitney_operator.manifests.budget import covers, may_have_several
from jitney_operator.manifests.metadata import is_owned_by, key_of
from jitney_operator.objects import controller_of, holds
from jitney_operator.observed import Observed, ready
from jitney_spec import InferenceModel
from jitney_spec.names import MODEL_LABEL
from jitney_spec.uri import Uri

_LATENCY_TARGET_METRIC = "jitney_latency_target_seconds"


async def observe(cluster: Cluster, gauges: Gauges, model: InferenceModel, *, has_berth: bool) -> Observed:
    key = key_of(model)
    (deployment, service, autoscaler, source), (unlabelled_autoscalers, copies, budgets, slices) = await asyncio.gather(
        asyncio.gather(
            cluster.get(kinds.DEPLOYMENT, key),
            cluster.get(kinds.SERVICE, key),
            cluster.get(kinds.AUTOSCALER, key),
            _source(cluster, model),
        ),
        asyncio.gather(
            cluster.find(kinds.AUTOSCALER, key.namespace, labels=f"!{MODEL_LABEL}"),
            cluster.find(kinds.CONFIG_MAP, key.namespace, labels=f"{MODEL_LABEL}={key.name}"),
            _budgets(cluster, model),
            _slices(cluster, model, has_berth),
        ),
    )

    def own(child: Manifest | None) -> Manifest | None:
        return child if child and is_owned_by(model, child) else None

    autoscalers = [autoscaler, *(other for other in unlabelled_autoscalers if is_aimed_at(model, other))]
    rivals = [other for other in autoscalers if other and not own(other)]
    observed = Observed(
        deployment=own(deployment),
        service=own(service),
        autoscaler=own(autoscaler),
        budget=next(filter(own, budgets), None),
        activator_slice=next(filter(own, slices), None),
        namesakes=[child for child in (deployment, service) if child and not own(child)],
        rival_autoscalers=rivals,
        rival_scaler=next((rival for rival in rivals if is_aimed_at(model, rival)), None),
        has_rival_budget=not all(map(own, budgets)),
        pod_slices=[each for each in slices if not own(each)],
        source=source,
        copies=[copy for copy in copies if own(copy)],
        pods=await pods_of(cluster, own(deployment)),
    )
    return replace(
        observed,
        warnings=await _warnings(cluster, observed.newest_pods),
        latency_target_s=await _latency_target_s(gauges, observed) if model.spec.latency_target else None,
    )


async def pods_of(cluster: Cluster, deployment: Manifest | None) -> list[Manifest]:
    """By ownership, since anyone can put the label on a pod."""
    if deployment is None:
        return []
    namespace, name = Key.of(deployment)
    pods = await cluster.find(kinds.POD, namespace, labels=f"{MODEL_LABEL}={name}")
    sets = await cluster.find(kinds.REPLICA_SET, namespace, labels=f"{MODEL_LABEL}={name}") if pods else []
    owners = {
        each["metadata"]["uid"] for each in sets if controller_of(each).get("uid") == deployment["metadata"]["uid"]
    }
    return [pod for pod in pods if controller_of(pod).get("uid") in owners]


async def _source(cluster: Cluster, model: InferenceModel) -> Manifest | None:
    uri = Uri.parse(model.spec.model.uri)
    if uri.scheme != "configmap":
        return None
    return await cluster.get(kinds.CONFIG_MAP, Key(model.metadata.namespace, uri.name))


async def _budgets(cluster: Cluster, model: InferenceModel) -> list[Manifest]:
    """The one with the model's name, and any other that covers its pods."""
    key = key_of(model)
    named = await cluster.get(kinds.BUDGET, key)
    others = (
        await cluster.find(kinds.BUDGET, key.namespace, labels=f"!{MODEL_LABEL}") if may_have_several(model) else []
    )
    return [each for each in (named, *(other for other in others if covers(model, other))) if each]


async def _slices(cluster: Cluster, model: InferenceModel, has_berth: bool) -> list[Manifest]:
    if model.spec.scaling.min_replicas and not has_berth:
        return []
    namespace, name = key_of(model)
    return await cluster.find(kinds.ENDPOINT_SLICE, namespace, labels=f"{SERVICE_LABEL}={name}")


async def _latency_target_s(gauges: Gauges, observed: Observed) -> float | None:
    """From the oldest replica, which has timed the most calls."""
    pods = sorted(ready(observed.newest_pods), key=lambda pod: pod["metadata"]["creationTimestamp"])
    return await gauges.read(pods[0], _LATENCY_TARGET_METRIC) if pods else None


async def _warnings(cluster: Cluster, pods: list[Manifest]) -> list[Manifest]:
    """A volume that will not mount shows in events alone. One pod speaks for the rest."""
    for pod in pods:
        if holds(pod, "PodScheduled") and pod["status"]["phase"] == "Pending":
            fields = f"type=Warning,reason!=FailedScheduling,involvedObject.uid={pod['metadata']['uid']}"
            return await cluster.find(kinds.EVENT, pod["metadata"]["namespace"], fields=fields)
    return []
