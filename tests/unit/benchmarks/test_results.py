import pytest

from benchmarks.client import Timing
from benchmarks.entries import Entry
from benchmarks.results import Results, Sample


def test_a_sample_gives_the_rate_and_percentiles_of_its_timing():
    sample = Sample.of("W1", Entry("mosec"), Timing(0.5, [ms / 1000 for ms in range(101)]), connections=64)
    assert (sample.per_s, sample.p50_ms, sample.p99_ms) == pytest.approx((202, 50, 99))


def test_results_survive_saving(tmp_path):
    sample = Sample("W1", Entry("triton", 2, 32, 1), 256, 1e4, 5.5, 9.0, connections=64)
    results = Results({"GPU": "none"}, screening=[sample], rounds=[sample])
    results.save(tmp_path / "results.json")
    assert Results.load(tmp_path / "results.json") == results
