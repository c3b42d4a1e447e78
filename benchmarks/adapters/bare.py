"""The model in a loop with no server: python -m benchmarks.adapters.bare FD, where FD leads to the harness."""

import gc
import os
import sys
import time
from multiprocessing.connection import Connection

from benchmarks.adapters import handler


def serve(harness: Connection) -> None:
    """Three steps, of which the harness times the second, so that no pickling is counted."""
    handle, decode = handler.load(), handler.decoder()
    batch_size = int(os.environ["BENCH_BATCH_SIZE"])
    while True:
        bodies, order = harness.recv()
        items = [decode(body) for body in bodies]
        batches = [[items[i] for i in order[start : start + batch_size]] for start in range(0, len(order), batch_size)]
        harness.send("prepared")

        harness.recv()
        results, latencies_s = [], []
        for batch in batches:
            started = time.perf_counter()
            results += handle(batch)
            latencies_s += [time.perf_counter() - started] * len(batch)
        harness.send("done")

        harness.recv()
        harness.send((results, latencies_s))


if __name__ == "__main__":
    gc.disable()  # Or the collector would walk the results as they pile up, which no server has to do.
    serve(Connection(int(sys.argv[1])))
