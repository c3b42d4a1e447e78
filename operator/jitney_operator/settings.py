"""What the chart tells the operator."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Images:
    """The runtime images for models that name none."""

    cpu: str
    gpu: str | None


@dataclass(frozen=True)
class Settings:
    name: str
    """Of the operator's own ClusterRole, Service, Secret and Lease."""
    namespace: str
    pod_name: str
    images: Images
    log_level: str

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "Settings":
        try:
            return cls(
                name=environment["JITNEY_OPERATOR_NAME"],
                namespace=environment["POD_NAMESPACE"],
                pod_name=environment["POD_NAME"],
                images=Images(environment["JITNEY_RUNTIME_IMAGE"], environment["JITNEY_RUNTIME_GPU_IMAGE"] or None),
                log_level=environment["JITNEY_LOG_LEVEL"].upper(),
            )
        except KeyError as missing:
            raise SystemExit(f"{missing} is not set. Install the operator with charts/jitney, which sets it.") from None
