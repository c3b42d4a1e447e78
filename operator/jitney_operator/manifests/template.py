"""The pod template, and the record of it that keeps a new operator from restarting models.

The Deployment carries the template as it was built, and a digest of what the user asked for. While the digest
matches, the recorded template is applied again, whatever this version of the operator would have built.
"""

import json
from dataclasses import dataclass

from jitney_operator.kinds import Manifest
from jitney_operator.manifests.metadata import labels
from jitney_operator.manifests.pod import pod_spec
from jitney_operator.manifests.volumes import SPEC_ANNOTATION, runtime_document
from jitney_operator.objects import digest
from jitney_spec import GROUP, InferenceModel
from jitney_spec.pod import METRICS_PORT

RESTARTED_AT = f"{GROUP}/restartedAt"
_RECORD = f"{GROUP}/pod-template"
_REVISION = f"{GROUP}/revision"
_SHAPES_THE_POD = ("model", "runtime", "gpu", "batching", "latencyTarget", "resources", "auth", "pod")
_SCRAPE = {"prometheus.io/scrape": "true", "prometheus.io/port": str(METRICS_PORT), "prometheus.io/path": "/metrics"}


@dataclass(frozen=True)
class Template:
    inputs: str
    manifest: Manifest

    @classmethod
    def build(cls, model: InferenceModel, image: str, copy_name: str | None, *, scraped: bool = False) -> "Template":
        annotations = (
            (_SCRAPE if scraped else {}) | model.spec.pod.annotations | {SPEC_ANNOTATION: runtime_document(model)}
        )
        if restarted_at := model.metadata.annotations.get(RESTARTED_AT):
            annotations[RESTARTED_AT] = restarted_at
        metadata = {"labels": labels(model, model.spec.pod.labels), "annotations": annotations}
        manifest = {"metadata": metadata, "spec": pod_spec(model, image, copy_name)}
        annotations[_REVISION] = digest(manifest)
        return cls(inputs_of(model, copy_name), manifest)

    @classmethod
    def recorded_in(cls, deployment: Manifest | None) -> "Template | None":
        try:
            record = json.loads((deployment or {})["metadata"]["annotations"][_RECORD])
            return cls(record["inputs"], record["template"])
        except (KeyError, TypeError, ValueError):
            return None

    def as_annotation(self) -> dict[str, str]:
        return {_RECORD: json.dumps({"inputs": self.inputs, "template": self.manifest}, sort_keys=True)}


def inputs_of(model: InferenceModel, copy_name: str | None) -> str:
    """Of the user's own words alone, so that neither a new default nor a new field changes it."""
    fields = {name: value for name, value in model.spec.as_written().items() if name in _SHAPES_THE_POD}
    return digest([fields, copy_name, model.metadata.annotations.get(RESTARTED_AT)])


def revision_of(pod_or_template: Manifest) -> str:
    return str(pod_or_template["metadata"].get("annotations", {}).get(_REVISION, ""))
