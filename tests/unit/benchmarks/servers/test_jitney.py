import pytest

from benchmarks.entries import entries
from benchmarks.servers.jitney import resource
from benchmarks.servers.launch import Site
from benchmarks.workloads import WORKLOADS
from jitney_spec import Spec


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
def test_jitney_is_given_nothing_but_its_model_workers_and_engine(workload, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    for entry in (entry for entry in entries(workload.name, "cpu") if entry.is_jitney):
        site = Site(entry, workload, "cpu", tmp_path, tmp_path, tmp_path)
        spec = resource(site)["spec"]
        Spec.model_validate(spec)
        assert {key for section in spec.values() for key in section} <= {"uri", "workers", "engine"}
        assert "OMP_NUM_THREADS" not in site.variables()
