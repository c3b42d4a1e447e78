import os
import signal
import time

import psutil

from benchmarks import processes
from benchmarks.processes import ProcessTree, end_all


def test_a_paused_server_that_ignores_the_request_is_ended_with_its_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "GRACE_S", 0.05)
    tree = ProcessTree(["sh", "-c", "trap '' TERM; sleep 60 & wait"], os.environ, tmp_path / "server.log")
    while len(members := tree.members()) < 2:
        time.sleep(0.01)
    tree.signal(signal.SIGSTOP)
    end_all([tree])

    def lives(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 10
    while any(map(lives, members)):
        assert time.monotonic() < deadline
        time.sleep(0.01)
