"""Who runs on each workload: a sweep of settings for each peer and for the bare loop, and jitney's fixed rows."""

from dataclasses import dataclass

from benchmarks import Device

PEERS = ("mosec", "triton", "torchserve", "litserve")
JITNEY = "jitney"
JITNEY_HF = "jitney-hf"
"""jitney's own handler for the model, from hf://."""
JITNEY_MAR = "jitney-mar"
"""jitney on the archive that TorchServe is given."""
OURS = (JITNEY, JITNEY_HF, JITNEY_MAR)
SPLIT = "mosec-split"
"""mosec with a handler that splits each batch by length. It is shown, and is not the bar."""
BARE = "bare"
SERVERS = (*OURS, *PEERS, SPLIT, BARE)


@dataclass(frozen=True)
class Entry:
    """A server with one choice of settings."""

    server: str
    workers: int = 1
    batch_size: int = 1
    delay_ms: int = 0
    threads: int | None = None
    """For each worker. By default the cores, shared among the workers."""
    engine: str | None = None

    @property
    def is_jitney(self) -> bool:
        return self.server in OURS

    @property
    def program(self) -> str:
        """Whose environment it runs in."""
        return {JITNEY_HF: JITNEY, JITNEY_MAR: JITNEY, BARE: JITNEY, SPLIT: "mosec"}.get(self.server, self.server)

    @property
    def settings(self) -> str:
        if self.is_jitney:
            parts = [
                self.engine and f"engine: {self.engine}",
                self.batch_size > 1 and f"batchSize: {self.batch_size}",
                self.workers > 1 and f"workers: {self.workers}",
            ]
        else:
            parts = [
                f"batch {self.batch_size}",
                self.delay_ms > 0 and f"{self.delay_ms} ms",
                f"{self.workers} worker{'s' * (self.workers > 1)}",
                self.threads is not None and f"{self.threads} thread",
            ]
        return ", ".join(part for part in parts if isinstance(part, str)) or "defaults"

    def __str__(self) -> str:
        return f"{self.server} ({self.settings})"


REFERENCE = Entry(BARE)
"""The bare loop with batches of one gives the answers that every reply is held to."""


def peer_sweep(peer: str, workload: str, device: Device) -> list[Entry]:
    def batched(batch_size: int, workers: int, delay_ms: int = 1, threads: int | None = None) -> Entry:
        return Entry(peer, workers, batch_size, delay_ms, threads)

    if device == "cuda":
        sizes = [batched(size, workers, delay) for size in (8, 32, 64) for workers in (1, 2) for delay in (1, 5)]
        return [Entry(peer), Entry(peer, workers=2), *sizes]
    if workload == "W1":
        # A second thread has nothing to do in so small a model, and may spin on the core that the front needs.
        sweep = [Entry(peer), Entry(peer, threads=1), batched(32, 1, threads=1), batched(64, 1, threads=1)]
        sweep.append(batched(32, 2))
        if peer in ("triton", "litserve"):  # These can also batch with no delay.
            sweep.append(batched(32, 1, delay_ms=0, threads=1))
        return sweep
    if workload == "W2":
        # Padding makes every larger batch slower than the one before, so the sweep stops at the first.
        return [Entry(peer), Entry(peer, workers=2), batched(2, 2)]
    return [Entry(peer), Entry(peer, workers=2), batched(4, 2), batched(8, 2)]


def entries(workload: str, device: Device) -> list[Entry]:
    found = [Entry(JITNEY), Entry(JITNEY, workers=2)]
    if workload != "W3":  # An archive is not batched unless it says so. This is jitney's default for other models.
        found += [Entry(JITNEY_MAR, workers, batch_size=32) for workers in ((1, 2) if workload == "W2" else (1,))]
    if workload == "W2":
        engines = ("torch", "onnxruntime") if device == "cpu" else ("torch",)
        found += [Entry(JITNEY_HF, workers, engine=engine) for engine in engines for workers in (1, 2)]
        found += [Entry(SPLIT, workers=2, batch_size=32, delay_ms=1)]
    found += [entry for peer in PEERS for entry in peer_sweep(peer, workload, device)]
    # On W2 the bare loop splits by length, and 64 is all that 64 connections can offer a server at once.
    bare_sizes = (1, 4, 8) if (workload, device) == ("W3", "cpu") else (64,)
    return [*found, REFERENCE, *(Entry(BARE, workers=2, batch_size=size) for size in bare_sizes)]
