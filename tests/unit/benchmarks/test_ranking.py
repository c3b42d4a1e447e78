from benchmarks.entries import Entry
from benchmarks.ranking import Column, finalists, ranked
from tests.unit.benchmarks.samples import alone, loaded

ONE, TWO, BATCHED = Entry("mosec"), Entry("mosec", workers=2), Entry("mosec", batch_size=8, delay_ms=1)


def test_one_lucky_round_does_not_win():
    samples = [loaded(ONE, per_s) for per_s in (60, 500, 62)] + [loaded(TWO, per_s) for per_s in (95, 90, 99)]
    standings = [(each.entry, each.median, each.low, each.high) for each in ranked(samples, Column.THROUGHPUT)]
    assert standings == [(TWO, 95, 90, 99), (ONE, 62, 60, 500)]


def test_each_column_has_its_own_winner():
    samples = [alone(ONE, 15), alone(TWO, 18), loaded(ONE, 66), loaded(TWO, 93)]
    assert finalists(samples, Column.LATENCY) == [ONE]
    assert finalists(samples, Column.THROUGHPUT) == [TWO]


def test_a_close_runner_up_goes_on_too():
    samples = [loaded(ONE, 97), loaded(TWO, 100), loaded(BATCHED, 98)]
    assert finalists(samples, Column.THROUGHPUT) == [TWO, BATCHED]
