"""A TorchServe handler."""

import logging
from typing import Any

import orjson

from benchmarks.adapters import handler


class Handler:
    def initialize(self, context: Any) -> None:
        self.decode = handler.decoder()
        self.run = handler.load()
        logging.disable(logging.INFO)  # The worker logs several lines for each batch.

    def handle(self, data: list[dict[str, bytearray]], context: Any) -> list[bytes]:
        # Bytes in and out, because TorchServe's own JSON is slower than orjson.
        return [orjson.dumps(result) for result in self.run([self.decode(row["body"]) for row in data])]
