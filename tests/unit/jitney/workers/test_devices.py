import pytest

from jitney.errors import StartupError
from jitney.workers.devices import assign, hides_gpus
from jitney_spec import Spec


def spec(**fields):
    return Spec.model_validate({"model": {"uri": "model.py"}, **fields})


@pytest.mark.parametrize(
    ("fields", "choice", "gpus", "devices"),
    [
        ({}, "auto", 0, ["cpu"]),
        ({}, "auto", 4, ["cuda:0"]),
        ({"gpu": {"count": 3}}, "auto", 4, ["cuda:0", "cuda:1", "cuda:2"]),
        ({"gpu": {"count": 2}, "runtime": {"workers": 4}}, "auto", 2, ["cuda:0", "cuda:1", "cuda:0", "cuda:1"]),
        ({"gpu": {"count": 2}}, "auto", 1, ["cuda:0"]),
        ({"gpu": {"count": 2}}, "cpu", 2, ["cpu"]),
        ({"runtime": {"workers": 2}}, "cuda:3", 4, ["cuda:3", "cuda:3"]),
    ],
)
def test_there_is_one_worker_for_each_gpu_unless_the_spec_says_otherwise(fields, choice, gpus, devices):
    assert assign(spec(**fields), choice, gpus, in_cluster=False) == devices


def test_in_a_cluster_a_missing_gpu_stops_the_start():
    with pytest.raises(StartupError, match=r"gpu\.count is 2, but torch sees 1"):
        assign(spec(gpu={"count": 2}), "auto", 1, in_cluster=True)


@pytest.mark.parametrize(
    ("fields", "choice", "in_cluster", "hidden"),
    [
        ({}, "auto", False, False),
        ({}, "auto", True, True),
        ({"gpu": {"count": 0}}, "auto", False, True),
        ({"gpu": {"count": 0}}, "cuda", False, False),
        ({"gpu": {"count": 1}}, "auto", True, False),
        ({"gpu": {"count": 1}}, "cpu", False, True),
    ],
)
def test_gpus_are_hidden_from_a_model_that_was_given_none(fields, choice, in_cluster, hidden):
    assert hides_gpus(spec(**fields), choice, in_cluster=in_cluster) == hidden
