import numpy as np
import pytest

from jitney.formats.hooks import HookedModel


@pytest.mark.parametrize(
    ("example", "size"), [("héllo", 6), (b"abc", 3), (np.zeros((2, 5)), 10), ((1, 2), 5), (range(3), 1)]
)
def test_an_example_reaches_the_model_as_it_is_and_has_the_size_that_it_would_be_sent_with(example, size):
    model = HookedModel(type("Model", (), {"example": example, "predict": lambda _, batch: batch})())
    [(payload, counted)] = model.examples()
    assert counted == size
    assert type(model.prepare(payload)) is type(example)
