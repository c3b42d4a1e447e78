"""python -m benchmarks.adapters.mosec --port PORT, with mosec's own flags."""

import os
from typing import Any

import orjson
from mosec import Server, Worker

from benchmarks.adapters import handler

BATCH_SIZE = int(os.environ["BENCH_BATCH_SIZE"])


class Inference(Worker):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.decode = handler.decoder()
        self.handle = handler.load()

    def deserialize(self, data: bytes) -> Any:
        return self.decode(data)

    def forward(self, data: Any) -> Any:
        # With batching off, mosec passes the item and not a list of one.
        return self.handle(data) if BATCH_SIZE > 1 else self.handle([data])[0]

    def serialize(self, data: Any) -> bytes:
        return orjson.dumps(data)


if __name__ == "__main__":
    server = Server()
    server.append_worker(
        Inference,
        num=int(os.environ["BENCH_WORKERS"]),
        max_batch_size=BATCH_SIZE,
        max_wait_time=int(os.environ["BENCH_DELAY_MS"]),
    )
    server.run()
