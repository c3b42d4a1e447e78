"""Decide what a model's objects should be. Pure: the reconciler carries it out."""

from collections.abc import Iterator
from dataclasses import dataclass

from jitney_operator import kinds
from jitney_operator.kinds import Key, Kind, Manifest
from jitney_operator.manifests.activator_slice import activator_slice
from jitney_operator.manifests.autoscaler import autoscaler, is_autoscaled
from jitney_operator.manifests.budget import budget, may_have_several
from jitney_operator.manifests.deployment import deployment, scale
from jitney_operator.manifests.model_copy import model_copy
from jitney_operator.manifests.service import service
from jitney_operator.manifests.template import Template, inputs_of
from jitney_operator.manifests.volumes import mounted_config_maps
from jitney_operator.observed import Observed
from jitney_operator.reconcile.obstacles import name_taken, unbuildable
from jitney_operator.reconcile.replicas import count_is_handed_over, wanted_replicas
from jitney_operator.reconcile.room import max_unavailable
from jitney_operator.reconcile.sleep import needs_activator
from jitney_operator.settings import Site
from jitney_operator.verdict import Verdict
from jitney_spec import InferenceModel


@dataclass(frozen=True)
class Apply:
    kind: Kind
    manifest: Manifest
    live: Manifest | None


@dataclass(frozen=True)
class Scale:
    manifest: Manifest
    kind: Kind = kinds.DEPLOYMENT


@dataclass(frozen=True)
class Delete:
    kind: Kind
    live: Manifest


Change = Apply | Scale | Delete


@dataclass(frozen=True)
class Plan:
    changes: list[Change]
    obstacle: Verdict | None = None


def plan(model: InferenceModel, observed: Observed, site: Site) -> Plan:
    if obstacle := name_taken(model, observed):
        return Plan([], obstacle)

    copy = model_copy(model, observed.source) if observed.source else None
    copy_name = Key.of(copy).name if copy else None
    template = Template.recorded_in(observed.deployment)
    if template is None or template.inputs != inputs_of(model, copy_name):
        image = model.spec.runtime.image or (site.images.gpu if model.spec.gpu.count else site.images.cpu)
        # Past an obstacle, the version that runs is still scaled, suspended and repaired.
        obstacle = unbuildable(model, observed, image)
        if image and not obstacle:
            template = Template.build(model, image, copy_name, scraped=site.scrape_annotations)
    if template is None:
        return Plan([], obstacle)

    changes = [
        *_copies(observed, template, None if obstacle else copy),
        Apply(kinds.SERVICE, service(model), observed.service),
        *_activator_slice(model, observed, site),
        *_deployment(model, observed, template, site),
        *_autoscaler(model, observed, site),
        *_budget(model, observed),
    ]
    return Plan(changes, obstacle)


def _copies(observed: Observed, template: Template, copy: Manifest | None) -> Iterator[Change]:
    live = {Key.of(each).name: each for each in observed.copies}
    if copy:
        yield Apply(kinds.CONFIG_MAP, copy, live.get(Key.of(copy).name))
    # While a rollout is open, an older ReplicaSet may yet make a pod, and that needs its own version.
    if observed.deployment and _has_rolled_out(observed.deployment):
        users = [template.manifest, observed.deployment["spec"]["template"], *observed.pods]
        needed = {name for user in users for name in mounted_config_maps(user["spec"])}
        yield from (Delete(kinds.CONFIG_MAP, each) for name, each in live.items() if name not in needed)


def _has_rolled_out(live: Manifest) -> bool:
    status, wanted = live.get("status", {}), live["spec"]["replicas"]
    counts = {status.get(count, 0) for count in ("replicas", "updatedReplicas", "availableReplicas")}
    return status.get("observedGeneration") == live["metadata"]["generation"] and counts == {wanted}


def _activator_slice(model: InferenceModel, observed: Observed, site: Site) -> Iterator[Change]:
    live, is_open = observed.activator_slice, needs_activator(model, observed)
    # A model that may no longer sleep keeps the activator until it has woken.
    if observed.activator_port and (model.spec.scaling.min_replicas == 0 or (observed.activator_is_open and is_open)):
        wanted = activator_slice(model, observed.activator_port, site.activators, is_open=is_open)
        yield Apply(kinds.ENDPOINT_SLICE, wanted, live)
    elif live:
        yield Delete(kinds.ENDPOINT_SLICE, live)


def _deployment(model: InferenceModel, observed: Observed, template: Template, site: Site) -> Iterator[Change]:
    # The apply carries the count only until /scale has it. After that, it would undo the autoscaler's choice.
    replicas = wanted_replicas(model, observed, site)
    handed_over = count_is_handed_over(observed.deployment)
    wanted = deployment(model, template, None if handed_over else replicas, max_unavailable(model, observed))
    yield Apply(kinds.DEPLOYMENT, wanted, observed.deployment)
    if observed.deployment and (not handed_over or replicas != observed.replicas):
        yield Scale(scale(model, replicas))


def _autoscaler(model: InferenceModel, observed: Observed, site: Site) -> Iterator[Change]:
    if not is_autoscaled(model) or observed.rival_autoscalers or site.scales_directly:
        if observed.autoscaler:
            yield Delete(kinds.AUTOSCALER, observed.autoscaler)
    elif observed.deployment:  # A new Deployment's own event brings us back, to hand its count over first.
        yield Apply(kinds.AUTOSCALER, autoscaler(model, site.scale_down_delay_s), observed.autoscaler)


def _budget(model: InferenceModel, observed: Observed) -> Iterator[Change]:
    # Kubernetes evicts no pod that two budgets cover.
    if may_have_several(model) and not observed.has_rival_budget:
        yield Apply(kinds.BUDGET, budget(model), observed.budget)
    elif observed.budget:
        yield Delete(kinds.BUDGET, observed.budget)
