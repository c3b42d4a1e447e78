"""Refuse a setting that the model's format would ignore."""

from collections.abc import Collection

from jitney.errors import StartupError
from jitney_spec import Spec


def refuse_settings(spec: Spec, kind: str, *, but: Collection[str] = (), engine: str = "torch") -> None:
    """Of the settings that only some formats read, this `kind` of model reads none `but` these, on this `engine`."""
    is_set = {
        "model.task": spec.model.task != "auto",
        "model.entrypoint": bool(spec.model.entrypoint),
        "model.artifacts": bool(spec.model.artifacts),
        "model.parameters": bool(spec.model.parameters),
        "model.trustRemoteCode": spec.model.trust_remote_code,
        "runtime.engine": spec.runtime.engine not in ("auto", engine),
        "runtime.precision": spec.runtime.precision != "auto",
        "runtime.compile": spec.runtime.compile,
    }
    if unread := [name for name in is_set if is_set[name] and name not in but]:
        raise StartupError(f"{' and '.join(unread)} would have no effect on {kind}; remove that from the spec.")
