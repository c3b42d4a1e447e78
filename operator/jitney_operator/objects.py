"""The parts that every Kubernetes object has."""

import hashlib
import json
from datetime import datetime
from typing import Any

from jitney_operator.kinds import Manifest
from jitney_spec import InferenceModel


def controller_of(manifest: Manifest) -> Manifest:
    """The reference to the object that controls this one, or an empty one."""
    return next((owner for owner in manifest["metadata"].get("ownerReferences", ()) if owner.get("controller")), {})


def condition_of(manifest: Manifest, type_: str) -> Manifest:
    """The status condition of that type, or an empty one."""
    conditions = manifest.get("status", {}).get("conditions") or ()
    return next((condition for condition in conditions if condition["type"] == type_), {})


def last_reported(model: InferenceModel, type_: str) -> Manifest:
    """That condition, as an earlier pass left it in the model's status."""
    return condition_of({"status": model.status}, type_)


def holds(manifest: Manifest, condition: str) -> bool:
    return condition_of(manifest, condition).get("status") == "True"


def lacks_room(pod: Manifest) -> bool:
    """Whether a node would take the pod if another pod left."""
    scheduled = condition_of(pod, "PodScheduled")
    return scheduled.get("status") == "False" and "Insufficient " in scheduled.get("message", "")


def is_deleted(manifest: Manifest) -> bool:
    return "deletionTimestamp" in manifest["metadata"]


def identity_of(manifest: Manifest) -> Manifest:
    return {name: manifest["metadata"][name] for name in ("namespace", "name", "uid")}


def timestamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def digest(value: Any) -> str:
    """A short name for a JSON value. Digests are stored in the cluster: a change here restarts every model."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
