import pytest

from tests.serving.server import ROOT

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize(
    ("example", "body", "expected"),
    [
        ("python/model.yaml", "the cat saw the other cat", {"the": 2, "cat": 2}),
        ("torch/softmax.py", "[[0, 0], [200, 0]]", [[0.5, 0.5], [1, 0]]),
        ("own-image/fare.yaml", '{"kilometres": 4, "minutes": 12}', {"fare": 12.0}),
    ],
)
def test_an_example_answers(launch, example, body, expected):
    assert launch(EXAMPLES / example).ready().post(content=body).json() == expected


def test_the_embeddings_example_puts_like_with_like(launch):
    server = launch(EXAMPLES / "embeddings.yaml").ready()
    taxi, cab, soup = server.post(["A shared taxi", "A cab for several riders", "Leek soup"]).json()
    assert sum(map(float.__mul__, taxi, cab)) > 0.5 > sum(map(float.__mul__, taxi, soup))
