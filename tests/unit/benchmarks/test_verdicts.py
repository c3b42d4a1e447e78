import pytest

from benchmarks.entries import BARE, JITNEY, JITNEY_HF, SPLIT, Entry
from benchmarks.ranking import Column
from benchmarks.verdicts import Bar, judge
from tests.unit.benchmarks.samples import alone, loaded


@pytest.mark.parametrize(("per_s", "met"), [(149, False), (150, True), (151, True)])
def test_throughput_is_held_to_the_best_peer_on_that_workload_and_to_no_one_else(per_s, met):
    rounds = [
        loaded(Entry(JITNEY, workers=2), per_s),
        loaded(Entry(JITNEY), 400),
        loaded(Entry("mosec"), 90),
        loaded(Entry("triton"), 100),
        loaded(Entry("triton"), 9000, workload="W1"),
        loaded(Entry(SPLIT), 170),
        loaded(Entry(BARE), 200),
    ]
    verdict = judge(Bar("W2", Column.THROUGHPUT, JITNEY, workers=2, ratio=1.5), rounds)
    assert (verdict.ratio, verdict.met) == (per_s / 100, met)


@pytest.mark.parametrize(("p50_ms", "met"), [(7, True), (8, True), (9, False)])
def test_latency_counts_the_faster_engine_and_lower_is_better(p50_ms, met):
    rounds = [
        alone(Entry(JITNEY_HF, engine="torch"), 12),
        alone(Entry(JITNEY_HF, engine="onnxruntime"), p50_ms),
        alone(Entry("mosec"), 10),
        alone(Entry("triton"), 20),
    ]
    verdict = judge(Bar("W2", Column.LATENCY, JITNEY_HF, workers=1, ratio=0.8), rounds)
    assert (verdict.ratio, verdict.met) == (p50_ms / 10, met)


def test_there_is_no_verdict_without_a_peer():
    assert judge(Bar("W2", Column.LATENCY, JITNEY, workers=1, ratio=1.1), [alone(Entry(JITNEY), 10)]) is None
