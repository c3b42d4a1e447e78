"""A model that sleeps for its cost, as a worker does while a GPU computes."""

import time
from collections.abc import Iterator
from typing import Any


class Model:
    example = "x"

    def __init__(self, context: Any) -> None:
        self._batch_s, self._row_s = (context.parameters.get(name, 0) for name in ("batch_s", "row_s"))

    def predict(self, batch: list[str]) -> list[str]:
        time.sleep(self._batch_s + self._row_s * len(batch))
        return batch


class Streamer:
    def __init__(self, context: Any) -> None:
        self._part_s = context.parameters["part_s"]

    def stream(self, item: str) -> Iterator[str]:
        for character in item:
            time.sleep(self._part_s)
            yield character
