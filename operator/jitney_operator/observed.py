"""What the cluster holds for one model, at one moment."""

from dataclasses import dataclass, field

from jitney_operator.kinds import Manifest
from jitney_operator.manifests.template import RESTARTED_AT, revision_of
from jitney_operator.objects import holds, is_deleted
from jitney_spec.pod import METRICS_PORT

OLD_RUNTIME_REMEDY = f"Use a newer runtime.image, or set the annotation {RESTARTED_AT} to move to the chart's."


@dataclass(frozen=True)
class Reading:
    """What the ready replicas say of the demand on them."""

    value: float | None = None
    needed: int | None = None
    """The count that `value` calls for, before any bound."""
    needed_lately: int = 0
    """The highest such count within the scale-down delay."""
    idle_s: float = 0
    asked: int = 0
    silent: int = 0
    has_old_runtime: bool = False

    def why_no_value(self, metric: str) -> str:
        if not self.asked:
            return "no replica is ready."
        if self.silent == self.asked:
            return f"no replica answered. The operator must be able to reach their port {METRICS_PORT}."
        if self.has_old_runtime:
            return f"the runtime is too old to report {metric}. {OLD_RUNTIME_REMEDY}"
        return f"no replica has reported {metric} yet."


@dataclass(frozen=True)
class Observed:
    deployment: Manifest | None = None
    service: Manifest | None = None
    autoscaler: Manifest | None = None
    budget: Manifest | None = None
    activator_slice: Manifest | None = None
    """These five are the model's own."""
    namesakes: list[Manifest] = field(default_factory=list)
    """A Deployment or a Service that has the model's name, and is someone else's."""
    rival_autoscalers: list[Manifest] = field(default_factory=list)
    """Someone else's, with the model's name or aimed at its Deployment."""
    rival_scaler: Manifest | None = None
    """The first of them that is aimed at it."""
    has_rival_budget: bool = False
    pod_slices: list[Manifest] = field(default_factory=list)
    """The Service's other EndpointSlices. Read only for a model that may sleep, or lately could."""
    activator_port: int | None = None
    reading: Reading | None = None
    """Taken only for a model whose count may change with demand, and that has a ready replica."""
    source: Manifest | None = None
    """The ConfigMap that a configmap:// URI names."""
    copies: list[Manifest] = field(default_factory=list)
    pods: list[Manifest] = field(default_factory=list)
    """The Deployment's own, stopping ones included."""
    warnings: list[Manifest] = field(default_factory=list)
    """Events about a pod that has a node but no container yet."""
    latency_target_s: float | None = None
    """The one in force in the newest pods. Read only if the spec sets one."""

    @property
    def replicas(self) -> int:
        return int(self.deployment["spec"]["replicas"]) if self.deployment else 0

    @property
    def activator_is_open(self) -> bool:
        return bool(self.activator_slice and self.activator_slice.get("endpoints"))

    @property
    def is_rolling_out(self) -> bool:
        """Until the last pod of an older version has stopped."""
        return any(not self._is_newest(pod) and not has_ended(pod) for pod in self.pods)

    @property
    def live_pods(self) -> list[Manifest]:
        return [pod for pod in self.pods if is_live(pod)]

    @property
    def newest_pods(self) -> list[Manifest]:
        return [pod for pod in self.live_pods if self._is_newest(pod)]

    @property
    def older_pods(self) -> list[Manifest]:
        return [pod for pod in self.live_pods if not self._is_newest(pod)]

    def _is_newest(self, pod: Manifest) -> bool:
        return self.deployment is not None and revision_of(pod) == revision_of(self.deployment["spec"]["template"])


def has_ended(pod: Manifest) -> bool:
    return pod["status"].get("phase") in ("Failed", "Succeeded")


def is_live(pod: Manifest) -> bool:
    return not is_deleted(pod) and not has_ended(pod)


def ready(pods: list[Manifest]) -> list[Manifest]:
    return [pod for pod in pods if is_live(pod) and holds(pod, "Ready")]
