"""From samples to the best setting of a sweep, in each column."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from statistics import median

from benchmarks.entries import Entry
from benchmarks.results import Sample

# One short measurement cannot tell settings apart that are this close.
CLOSE = 0.05


class Column(Enum):
    """Each value is a number of connections."""

    LATENCY = 1
    THROUGHPUT = 64

    def figure(self, sample: Sample) -> float:
        return sample.p50_ms if self is Column.LATENCY else sample.per_s

    def cost(self, figure: float) -> float:
        return figure if self is Column.LATENCY else 1 / figure


@dataclass(frozen=True)
class Standing:
    entry: Entry
    median: float
    low: float
    high: float
    p99_ms: float


def ranked(samples: Iterable[Sample], column: Column) -> list[Standing]:
    """The entries of one workload, best median first."""
    by_entry = defaultdict(list)
    for sample in samples:
        if sample.connections == column.value:
            by_entry[sample.entry].append(sample)

    standings = []
    for entry, own in by_entry.items():
        figures = [column.figure(sample) for sample in own]
        p99_ms = median(sample.p99_ms for sample in own)
        standings.append(Standing(entry, median(figures), min(figures), max(figures), p99_ms))
    return sorted(standings, key=lambda standing: column.cost(standing.median))


def finalists(screening: Iterable[Sample], column: Column) -> list[Entry]:
    """The winner of one server's sweep, and the runner-up if it is close."""
    first, *others = ranked(screening, column)
    close = [other for other in others[:1] if column.cost(other.median) <= (1 + CLOSE) * column.cost(first.median)]
    return [standing.entry for standing in (first, *close)]
