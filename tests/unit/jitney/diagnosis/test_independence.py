from hypothesis import given
from hypothesis import strategies as st

from jitney.diagnosis.independence import Shape, plan


@given(st.lists(st.builds(Shape, st.integers(1, 5), st.sampled_from("ab")), min_size=1, max_size=9), st.integers(1, 12))
def test_every_planned_batch_can_run_as_one(shapes, max_rows):
    for batch in plan(shapes, max_rows):
        assert len(batch) > 1
        assert sum(shapes[number].rows for number in batch) <= max_rows
        assert len({shapes[number].kind for number in batch}) == 1


@given(st.integers(2, 40), st.integers(2, 32))
def test_every_input_both_leads_and_follows_another(count, max_rows):
    batches = plan([Shape(1, None)] * count, max_rows)
    assert {batch[0] for batch in batches} == {batch[-1] for batch in batches} == set(range(count))


def test_an_input_that_nothing_can_join_is_batched_with_itself():
    assert plan([Shape(1, "short"), Shape(1, "long")], 8) == [(0, 0), (1, 1)]
