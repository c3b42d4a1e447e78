"""`jitney profile` on a model that sleeps, so that which setting is best does not depend on the machine."""

import math
from functools import partial

import pytest
import yaml

from jitney.formats.settings import layered
from tests.serving.command import as_json, jitney
from tests.serving.miswritten import archive, triton_model
from tests.serving.server import MODELS, write_resource


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.txt").write_text("hello")
    return tmp_path


def paced(folder, **spec):
    resource = write_resource(folder, MODELS / "paced.py", model={"parameters": {"call_s": 0.1}}, **spec)
    return "profile", resource, "--input", "a.txt", "--seconds", "0.2"


def test_it_finds_that_batches_and_workers_pay_and_sizes_the_replicas(folder):
    arguments = paced(folder, latencyTarget="5s", scaling={"maxReplicas": 2, "target": 0.5})
    found = as_json(folder, *arguments, "--batch-sizes=1,8", "--workers=1,2", "--rate=1000")

    assert [(trial["workers"], trial["max_batch_size"]) for trial in found["trials"]] == [
        (1, 1),
        (1, 8),
        (2, 1),
        (2, 8),
    ]
    for trial in found["trials"]:
        assert trial["requests_per_s"] <= 1.2 * trial["workers"] * trial["max_batch_size"] / 0.1
        assert 0.1 <= trial["p50_s"] <= trial["p99_s"]
    replicas = math.ceil(1000 / (0.5 * found["best"]["requests_per_s"]))
    assert found["spec"] == {
        "runtime": {"workers": 2},
        "batching": {"maxBatchSize": 8},
        "latencyTarget": "5s",
        "scaling": {"minReplicas": replicas, "maxReplicas": replicas},
    }


def test_it_shows_progress_a_plot_and_a_spec_that_is_valid(folder):
    done = jitney(folder, *paced(folder, batching={"maxBatchSize": 3}), "--workers=1", "--latency-target=150ms")
    assert "[3/3] 1 worker, up to 3 rows: " in done.stderr
    assert done.stdout.count("█" * 16) >= 2
    assert "Nothing keeps a p99 of 150 ms" in done.stdout
    advice = yaml.safe_load(done.stdout.rpartition("\n\n")[2])["spec"]
    assert layered({"model": {"uri": "model.py"}}, advice).latency_target == "150ms"


def test_an_engine_that_the_model_cannot_use_is_left_out_with_the_reason(folder):
    found = as_json(folder, *paced(folder), "--batch-sizes=1", "--workers=1", "--engine=torch", "--engine=onnxruntime")
    assert [trial["engine"] for trial in found["trials"]] == ["torch"]
    assert "runtime.engine would have no effect" in found["left_out"][0]


@pytest.mark.parametrize(
    ("model", "sizes"),
    [(archive, [1]), (partial(triton_model, batcher="dynamic_batching {}"), [1, 2, 4, 8])],
    ids=["torchserve", "triton"],
)
def test_a_model_with_settings_of_its_own_is_tried_up_to_its_own_batch_size(folder, model, sizes):
    (folder / "a.json").write_text("[1, 2]")
    found = as_json(folder, "profile", model(folder), "--input=a.json", "--workers=1", "--seconds=0.05")
    assert [trial["max_batch_size"] for trial in found["trials"]] == sizes


@pytest.mark.parametrize("flag", ["--batch-sizes=1,x", "--latency-target=soon"])
def test_a_bad_flag_is_refused_before_anything_loads(folder, flag):
    done = jitney(folder, *paced(folder), flag)
    assert done.returncode == 2
    assert "such as" in done.stderr
