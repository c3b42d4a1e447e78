"""The figures that jitney sets out to reach, as ratios within one run, and whether it did."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.entries import BARE, JITNEY, JITNEY_HF, JITNEY_MAR, PEERS
from benchmarks.ranking import Column, Standing, ranked
from benchmarks.results import Sample

MAX_FRONT_RESIDENT_MB = 100
MAX_IDLE_CORE_SHARE = 0.01


@dataclass(frozen=True)
class Bar:
    workload: str
    column: Column
    server: str
    workers: int
    ratio: float
    """At most, for latency; at least, for throughput."""
    against: tuple[str, ...] = PEERS


BARS = (
    Bar("W1", Column.LATENCY, JITNEY, workers=1, ratio=1.0),
    Bar("W1", Column.THROUGHPUT, JITNEY, workers=1, ratio=1.0),
    Bar("W2", Column.LATENCY, JITNEY, workers=1, ratio=1.1),
    Bar("W2", Column.THROUGHPUT, JITNEY, workers=1, ratio=1.05),
    Bar("W2", Column.THROUGHPUT, JITNEY, workers=2, ratio=1.5),
    Bar("W2", Column.LATENCY, JITNEY_HF, workers=1, ratio=0.8),
    Bar("W2", Column.THROUGHPUT, JITNEY_HF, workers=2, ratio=1.7),
    Bar("W3", Column.LATENCY, JITNEY, workers=1, ratio=1.1),
    Bar("W3", Column.THROUGHPUT, JITNEY, workers=2, ratio=0.95),
    Bar("W3", Column.THROUGHPUT, JITNEY, workers=2, ratio=0.9, against=(BARE,)),
    Bar("W1", Column.LATENCY, JITNEY_MAR, workers=1, ratio=1.0, against=("torchserve",)),
    Bar("W1", Column.THROUGHPUT, JITNEY_MAR, workers=1, ratio=1.5, against=("torchserve",)),
    Bar("W2", Column.LATENCY, JITNEY_MAR, workers=1, ratio=1.0, against=("torchserve",)),
    Bar("W2", Column.THROUGHPUT, JITNEY_MAR, workers=2, ratio=1.5, against=("torchserve",)),
)


@dataclass(frozen=True)
class Verdict:
    bar: Bar
    ours: Standing
    theirs: Standing

    @property
    def ratio(self) -> float:
        return self.ours.median / self.theirs.median

    @property
    def met(self) -> bool:
        return self.bar.column.cost(self.ratio) <= self.bar.column.cost(self.bar.ratio)


def judge(bar: Bar, rounds: Sequence[Sample]) -> Verdict | None:
    """None if either side was left out of the run. From hf://, the faster engine counts."""
    standings = ranked((sample for sample in rounds if sample.workload == bar.workload), bar.column)
    ours = [each for each in standings if (each.entry.server, each.entry.workers) == (bar.server, bar.workers)]
    theirs = [each for each in standings if each.entry.server in bar.against]
    return Verdict(bar, ours[0], theirs[0]) if ours and theirs else None
