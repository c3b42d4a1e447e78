"""`service_envelope`, and `metrics_config`."""

from importlib.resources import files

import pytest
import yaml

from tests.compat.torchserve.archives import pack
from tests.serving.server import eventually


@pytest.fixture(scope="module")
def server(start, store, folder):
    pack(store, "doubler")
    declared = yaml.safe_load((files("ts") / "configs/metrics.yaml").read_text())
    declared["model_metrics"]["counter"] = [{"name": "Instances", "unit": "count", "dimensions": ["Kind"]}]
    (folder / "metrics.yaml").write_text(yaml.safe_dump(declared))
    properties = {"service_envelope": "json", "metrics_mode": "prometheus", "metrics_config": folder / "metrics.yaml"}
    return start("--disable-token-auth", "--models", "doubler.mar", properties=properties).ready(1)


def test_the_envelope_unwraps_instances_and_a_declared_metric_counts_them(server):
    for path in ("/v1/models/doubler:predict", "/invocations"):
        assert server.inference.post(path, json={"instances": [1, 2]}).json() == {"predictions": [2, 4]}
    eventually(lambda: [sample.value for sample in server.samples("Instances", Kind="doubler")] == [4])
