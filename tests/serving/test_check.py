"""`jitney check` on real models. tests/unit/jitney/diagnosis has the finer points of its verdicts."""

import json

import numpy as np
import onnx
import pytest

from tests.serving.command import as_json, jitney
from tests.serving.miswritten import archive, triton_model
from tests.serving.server import write_resource

INPUTS = ("--input", "a.json", "b.json", "c.json")


@pytest.fixture
def folder(tmp_path):
    for name, row in zip(INPUTS[1:], ([1, 2], [3, 4], [5, 9]), strict=True):
        (tmp_path / name).write_text(json.dumps(row))
    return tmp_path


def python_model(folder, body, method="predict(self, batch)"):
    (folder / "model.py").write_text(f"import random\nclass Model:\n    def {method}:\n        {body}\n")
    return "model.py"


def test_a_sound_model_passes_and_its_prints_stay_out_of_the_json(folder):
    model = python_model(folder, "print('called'); return [sum(row) + 1e-9 * len(batch) for row in batch]")
    found = as_json(folder, "check", model, *INPUTS)
    assert (found["verdict"], found["random"], found["untested"]) == ("independent", [], [])
    assert found["batches"] >= 5


def test_an_index_that_is_never_advanced_is_named_in_plain_words(folder):
    done = jitney(folder, "check", python_model(folder, "i = 0; return [sum(batch[i]) for _ in batch]"), *INPUTS)
    assert done.returncode == 1
    assert "b.json: gets the answer of a.json, in the batch a.json, b.json and c.json." in done.stdout
    assert "Everyone gets the first result" in done.stdout


def test_a_random_model_is_told_apart(folder):
    model = python_model(folder, "return [{'sum': sum(row), 'draw': random.random()} for row in batch]")
    found = as_json(folder, "check", model, *INPUTS)
    assert found["verdict"] == "random"
    assert "answer.draw can change" in found["summary"]


def test_a_model_that_takes_only_one_item_is_not_saved_by_retries(folder):
    (folder / "ALL.JSONL").write_text("[1]\n\n[2]\n")
    found = as_json(folder, "check", python_model(folder, "return [batch[0]]"), "--input", "ALL.JSONL", exits=1)
    assert [each["input"] for each in found["dependent"]] == ["ALL.JSONL:1", "ALL.JSONL:3"]
    assert "The model fails on a batch" in found["summary"]


def test_streams_are_compared_part_by_part(folder):
    model = python_model(folder, "yield from item", "stream(self, item)")
    assert as_json(folder, "check", model, *INPUTS)["verdict"] == "independent"


def test_an_input_that_fails_alone_is_an_error_and_no_verdict(folder):
    done = jitney(folder, "check", python_model(folder, "return [ValueError('no lists') for _ in batch]"), *INPUTS)
    assert (done.returncode, done.stdout) == (2, "")
    assert "error: a.json got 400, no lists" in done.stderr


def test_an_onnx_model_with_arrays_of_several_rows(folder):
    header = '<ir_version: 9, opset_import: ["" : 18]>'
    graph = onnx.parser.parse_model(header + "net (float[N, 2] x) => (float[N, 2] y) { y = Softmax(x) }")
    onnx.save(graph, folder / "net.onnx")
    np.save(folder / "rows.npy", np.float32([[0, 1], [7, 1]]))
    np.save(folder / "many.npy", np.ones((40, 2), np.float32))
    found = as_json(folder, "check", "net.onnx", *INPUTS, "rows.npy", "many.npy")
    assert (found["verdict"], found["untested"]) == ("independent", ["many.npy"])


def test_a_torchserve_handler(folder):
    found = as_json(folder, "check", archive(folder), *INPUTS, "--batch-size", "4", exits=1)
    assert "Everyone gets the first result" in found["summary"]


def test_a_triton_model_with_an_open_inference_request(folder):
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}
    (folder / "a.json").write_text(json.dumps({"inputs": [tensor]}))
    found = as_json(folder, "check", triton_model(folder, "dynamic_batching {}"), *INPUTS, exits=1)
    assert [each["input"] for each in found["dependent"]] == ["a.json", "b.json"]
    assert found["dependent"][0]["evidence"].startswith("answer.y[][] is 0.5 alone, and 0.111")


def test_a_model_that_is_never_batched_has_nothing_to_fear(folder):
    assert as_json(folder, "check", triton_model(folder, ""), *INPUTS)["verdict"] == "unbatched"


def test_a_file_of_several_models_needs_a_name(folder):
    text = write_resource(folder, python_model(folder, "return batch")).read_text()
    (folder / "two.yaml").write_text(f"{text}---\n{text.replace('name: m', 'name: other')}")
    assert "has m and other; choose one with --name" in jitney(folder, "check", "two.yaml", *INPUTS).stderr
