"""What the chart tells the operator, and what the operator finds out about its cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto


class Mode(StrEnum):
    """Who moves a count between 1 and maxReplicas."""

    AUTO = auto()
    HPA = auto()
    DIRECT = auto()


@dataclass(frozen=True)
class Images:
    """The runtime images for models that name none."""

    cpu: str
    gpu: str | None


@dataclass(frozen=True)
class Site:
    """What is the same for every model."""

    images: Images
    mode: Mode = Mode.AUTO
    scale_down_delay_s: int = 120
    scrape_annotations: bool = False
    metrics_rival: str | None = None
    """Who serves custom.metrics.k8s.io, if it is someone else."""
    activators: tuple[str, ...] = ()
    """The addresses of the operator's ready pods."""

    @property
    def scales_directly(self) -> bool:
        return self.mode is Mode.DIRECT or (self.mode is Mode.AUTO and self.metrics_rival is not None)


@dataclass(frozen=True)
class Settings:
    name: str
    """Of the operator's own ClusterRole, Service, Secret and Lease."""
    namespace: str
    pod_name: str
    pod_ip: str
    watched_namespaces: list[str]
    """Empty means all."""
    site: Site
    log_level: str

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "Settings":
        try:
            site = Site(
                Images(environment["JITNEY_RUNTIME_IMAGE"], environment["JITNEY_RUNTIME_GPU_IMAGE"] or None),
                mode=Mode(environment["JITNEY_AUTOSCALING_MODE"]),
                scale_down_delay_s=int(environment["JITNEY_SCALE_DOWN_DELAY_SECONDS"]),
                scrape_annotations=environment["JITNEY_SCRAPE_ANNOTATIONS"] == "true",
            )
            return cls(
                name=environment["JITNEY_OPERATOR_NAME"],
                namespace=environment["POD_NAMESPACE"],
                pod_name=environment["POD_NAME"],
                pod_ip=environment["POD_IP"],
                watched_namespaces=environment["JITNEY_NAMESPACES"].split(),
                site=site,
                log_level=environment["JITNEY_LOG_LEVEL"].upper(),
            )
        except KeyError as missing:
            raise SystemExit(f"{missing} is not set. Install the operator with charts/jitney, which sets it.") from None
