"""A model's status, and the event that marks a change in it."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from jitney_operator import kinds
from jitney_operator.kinds import Manifest
from jitney_operator.manifests.service import url
from jitney_operator.objects import condition_of, identity_of, timestamp
from jitney_operator.observed import Observed, ready
from jitney_operator.settings import Site
from jitney_operator.status.autoscaling import Finding, autoscaling
from jitney_operator.status.rollout import judge
from jitney_operator.verdict import Phase, Verdict
from jitney_spec import InferenceModel
from jitney_spec.pod import CONTAINER
from jitney_spec.status import Status

_MAX_MESSAGE_CHARS = 8192
_MAX_EVENT_CHARS = 1024


@dataclass(frozen=True)
class Report:
    verdict: Verdict
    autoscaling: Finding | None = None
    facts: dict[str, Any] = field(default_factory=dict)

    def as_status(self, document: Manifest, now: datetime) -> Manifest:
        generation = document["metadata"]["generation"]
        conditions = []
        for type_, finding in self._findings().items():
            before = condition_of(document, type_)
            since = before["lastTransitionTime"] if before.get("status") == finding.status else timestamp(now)
            conditions.append(
                {
                    "type": type_,
                    "status": finding.status,
                    "reason": finding.reason,
                    "message": finding.message.strip()[:_MAX_MESSAGE_CHARS],
                    "observedGeneration": generation,
                    "lastTransitionTime": since,
                }
            )
        return Status.model_validate(
            {"observedGeneration": generation, "conditions": conditions, **self.facts}
        ).as_written()

    def _findings(self) -> dict[str, Finding]:
        phase, reason, message = self.verdict.phase, self.verdict.reason, self.verdict.message
        holds, fails = Finding("True", reason, message), Finding("False", reason, "")
        return {
            "Ready": holds if phase is Phase.READY else fails._replace(message=message),
            "Reconciling": holds if phase is Phase.RECONCILING else fails,
            "Stalled": holds if phase is Phase.STALLED else fails,
            "Autoscaling": self.autoscaling or Finding("Unknown", reason, ""),
        }


def report(model: InferenceModel, observed: Observed, obstacle: Verdict | None, site: Site, now: datetime) -> Report:
    verdict = obstacle or judge(model, observed, now)
    if verdict.phase is Phase.STALLED and ready(observed.pods if obstacle else observed.older_pods):
        verdict = replace(verdict, message=f"An earlier version still serves. {verdict.message}")
    containers = observed.deployment["spec"]["template"]["spec"]["containers"] if observed.deployment else ()
    facts = {
        "url": url(model) if observed.service else None,
        "replicas": observed.replicas,
        "readyReplicas": len(ready(observed.pods)),
        "runtimeImage": next((each["image"] for each in containers if each["name"] == CONTAINER), None),
    }
    return Report(verdict, autoscaling(model, observed, site), facts)


def event_for(document: Manifest, verdict: Verdict, now: datetime) -> Manifest | None:
    """None if the reason is the one that `document` already gives."""
    if condition_of(document, "Ready").get("reason") == verdict.reason:
        return None
    subject = identity_of(document)
    return {
        **kinds.EVENT.header,
        "metadata": {"namespace": subject["namespace"], "generateName": f"{subject['name']}-"},
        "involvedObject": {**kinds.MODEL.header, **subject},
        "type": "Warning" if verdict.phase is Phase.STALLED else "Normal",
        "reason": verdict.reason,
        "message": verdict.message.partition("\n")[0][:_MAX_EVENT_CHARS],
        "source": {"component": "jitney-operator"},
        "firstTimestamp": timestamp(now),
        "lastTimestamp": timestamp(now),
        "count": 1,
    }
