import pytest

from benchmarks.entries import PEERS, entries
from benchmarks.verdicts import BARS
from benchmarks.workloads import WORKLOADS


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_every_peer_is_tried_with_and_without_batching_and_a_second_worker(workload, device):
    for peer in PEERS:
        sweep = [entry for entry in entries(workload, device) if entry.server == peer]
        assert {entry.batch_size > 1 for entry in sweep} == {False, True}
        assert {entry.workers for entry in sweep} == {1, 2}


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_no_two_entries_share_a_name_and_so_a_folder(workload, device):
    names = [str(entry) for entry in entries(workload, device)]
    assert len(set(names)) == len(names)


@pytest.mark.parametrize("bar", BARS)
def test_a_full_run_has_both_sides_of_every_bar(bar):
    running = entries(bar.workload, "cpu")
    assert (bar.server, bar.workers) in {(entry.server, entry.workers) for entry in running}
    assert set(bar.against) <= {entry.server for entry in running}
