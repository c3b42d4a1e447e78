"""The contenders of one workload. Each is started once, stays paused unless it is being measured, and is ended."""

import re
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import orjson

from benchmarks import WORK, BenchmarkError, Device
from benchmarks.contenders import BareLoop, Contender, Server
from benchmarks.entries import BARE, Entry
from benchmarks.environments import environment
from benchmarks.processes import end_all
from benchmarks.servers.launch import CORES, Site
from benchmarks.workloads import Workload

START_LIMIT_S = 180


class Pool:
    def __init__(self, workload: Workload, device: Device) -> None:
        self.workload = workload
        self.device = device
        self.bodies = workload.make_bodies()
        self.running: dict[Entry, Contender] = {}

    def start(self, entries: Sequence[Entry]) -> list[Contender]:
        """Starts those that are not running, a few at a time, since nothing is being timed meanwhile."""
        unstarted = [entry for entry in entries if entry not in self.running]
        deadlines: dict[Contender, float] = {}
        while unstarted or deadlines:
            while unstarted and len(deadlines) <= CORES:
                deadlines[self._launch(unstarted.pop(0))] = time.monotonic() + START_LIMIT_S
            time.sleep(0.1)
            for contender, deadline in list(deadlines.items()):
                with blamed(contender):
                    if contender.is_ready():
                        send(contender, signal.SIGSTOP)
                        del deadlines[contender]
                    elif any(tree.root.poll() is not None for tree in contender.trees):
                        raise BenchmarkError("it exited before it was ready")
                    elif time.monotonic() > deadline:
                        raise BenchmarkError(f"it was not ready after {START_LIMIT_S} s")
        return [self.running[entry] for entry in entries]

    def end(self, entries: Sequence[Entry]) -> None:
        contenders = [self.running[entry] for entry in entries]
        end_all([tree for contender in contenders for tree in contender.trees])
        for contender in contenders:
            shutil.rmtree(self.running.pop(contender.entry).site.temporary, ignore_errors=True)

    def close(self) -> None:
        self.end(list(self.running))

    def _launch(self, entry: Entry) -> Contender:
        folder = WORK / self.device / self.workload.name / "-".join(re.findall(r"\w+", str(entry)))
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        root = environment(entry.program, self.device)
        site = Site(entry, self.workload, self.device, root, folder, Path(tempfile.mkdtemp(prefix="bench-")))
        contender = self.running[entry] = BareLoop(site) if entry.server == BARE else Server(site)
        with blamed(contender):
            contender.start(self.bodies)
        return contender


def send(contender: Contender, number: signal.Signals) -> None:
    for tree in contender.trees:
        tree.signal(number)


@contextmanager
def awake(contender: Contender) -> Iterator[None]:
    """Some servers poll when idle, so only the one being measured may run."""
    send(contender, signal.SIGCONT)
    with blamed(contender):
        yield
    send(contender, signal.SIGSTOP)


@contextmanager
def blamed(contender: Contender) -> Iterator[None]:
    try:
        yield
    except (BenchmarkError, OSError, EOFError, orjson.JSONDecodeError) as error:
        site = contender.site
        cause = error if isinstance(error, BenchmarkError) else repr(error)
        raise BenchmarkError(f"{site.entry} on {site.workload.name}: {cause}. Its log is {site.log}") from error
