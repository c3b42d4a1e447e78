"""What a run records, as it is saved in JSON."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import TypeAdapter

from benchmarks.client import Timing
from benchmarks.entries import Entry


@dataclass(frozen=True)
class Sample:
    """One timed measurement, every reply of which was checked."""

    workload: str
    entry: Entry
    requests: int
    per_s: float
    p50_ms: float
    p99_ms: float
    connections: int | None = None
    """In a closed loop."""
    offered_per_s: float | None = None
    """In an open loop."""

    @classmethod
    def of(
        cls, workload: str, entry: Entry, timing: Timing, connections: int | None, offered_per_s: float | None = None
    ) -> Self:
        requests = len(timing.latencies_s)
        p50_ms, p99_ms = (1000 * np.percentile(timing.latencies_s, [50, 99])).tolist()
        return cls(workload, entry, requests, requests / timing.elapsed_s, p50_ms, p99_ms, connections, offered_per_s)


@dataclass(frozen=True)
class Footprint:
    workload: str
    entry: Entry
    front_resident_mb: float
    idle_core_share: float
    """Of the front and the workers together."""


@dataclass
class Results:
    machine: dict[str, str] = field(default_factory=dict)
    screening: list[Sample] = field(default_factory=list)
    """It only picks the settings; no figure in the table comes from it, or the pick's luck would count twice."""
    rounds: list[Sample] = field(default_factory=list)
    poisson: list[Sample] = field(default_factory=list)
    footprints: list[Footprint] = field(default_factory=list)

    def save(self, file: Path) -> None:
        file.write_bytes(TypeAdapter(Results).dump_json(self, indent=1))

    @classmethod
    def load(cls, file: Path) -> Self:
        return TypeAdapter(cls).validate_json(file.read_bytes())
