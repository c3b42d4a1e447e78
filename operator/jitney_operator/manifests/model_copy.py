"""An immutable copy of a configmap:// model. Pods mount the copy, so the old version outlives a bad edit."""

from jitney_operator import kinds
from jitney_operator.kinds import Manifest
from jitney_operator.manifests.metadata import owned_by
from jitney_operator.objects import digest
from jitney_spec import InferenceModel

_CONTENT = ("data", "binaryData")


def model_copy(model: InferenceModel, source: Manifest) -> Manifest:
    content = {field: source[field] for field in _CONTENT if field in source}
    metadata = owned_by(model) | {"name": f"{model.metadata.name}-{digest(content)}"}
    return {**kinds.CONFIG_MAP.header, "metadata": metadata, "immutable": True, **content}


def file_names(source: Manifest) -> list[str]:
    return sorted(name for field in _CONTENT for name in source.get(field, ()))
