from jitney.workers.pool import pause_s


def test_workers_that_die_without_answering_are_replaced_ever_more_slowly():
    assert [pause_s(deaths) for deaths in (0, 1, 2, 3, 4, 5, 10_000)] == [0, 0, 0, 0.5, 1, 2, 30]
