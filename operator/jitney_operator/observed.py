"""What the cluster holds for one model, at one moment."""

from dataclasses import dataclass, field

from jitney_operator.kinds import Manifest
from jitney_operator.manifests.template import revision_of
from jitney_operator.objects import holds, is_deleted


@dataclass(frozen=True)
class Observed:
    deployment: Manifest | None = None
    service: Manifest | None = None
    autoscaler: Manifest | None = None
    """These three are the model's own."""
    namesakes: list[Manifest] = field(default_factory=list)
    """A Deployment or a Service that has the model's name, and is someone else's."""
    rival_autoscalers: list[Manifest] = field(default_factory=list)
    """Someone else's, with the model's name or aimed at its Deployment."""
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
    def live_pods(self) -> list[Manifest]:
        return [pod for pod in self.pods if is_live(pod)]

    @property
    def newest_pods(self) -> list[Manifest]:
        newest = self.deployment and revision_of(self.deployment["spec"]["template"])
        return [pod for pod in self.live_pods if revision_of(pod) == newest]

    @property
    def older_pods(self) -> list[Manifest]:
        newest = self.deployment and revision_of(self.deployment["spec"]["template"])
        return [pod for pod in self.live_pods if revision_of(pod) != newest]


def is_live(pod: Manifest) -> bool:
    return not is_deleted(pod) and pod["status"].get("phase") not in ("Failed", "Succeeded")


def ready(pods: list[Manifest]) -> list[Manifest]:
    return [pod for pod in pods if is_live(pod) and holds(pod, "Ready")]
