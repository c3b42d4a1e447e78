"""Where a model stands, and why."""

from dataclasses import dataclass
from enum import Enum, auto


class Phase(Enum):
    READY = auto()
    RECONCILING = auto()
    """On its way, or waiting for something that may come by itself, such as a node."""
    STALLED = auto()
    """Someone has to act."""
    SUSPENDED = auto()


@dataclass(frozen=True)
class Verdict:
    phase: Phase
    reason: str
    message: str


def reconciling(reason: str, message: str) -> Verdict:
    return Verdict(Phase.RECONCILING, reason, message)


def stalled(reason: str, message: str) -> Verdict:
    return Verdict(Phase.STALLED, reason, message)
