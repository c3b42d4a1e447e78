"""A model that streams what each item tells it to, and leaves files to show how far it got."""

import os
import time
from pathlib import Path


class Streamer:
    def stream(self, item):
        script = {name: array.tolist() for name, array in item.items()} if hasattr(item["say"], "dtype") else item
        try:
            for count, part in enumerate(script["say"] * script.get("times", 1), 1):
                part = part.decode() if isinstance(part, bytes) else part
                with Path("progress").open("a") as progress:
                    progress.write(f"{count}\n")
                yield from self._say(part)
        finally:
            Path("closed").touch()

    def _say(self, part):
        match part:
            case "!raise":
                raise RuntimeError("lost the thread")
            case "!refuse":
                yield ValueError("not that")
            case "!die":
                os._exit(7)
            case "!wait":
                while not Path("go").exists():
                    time.sleep(0.005)
            case "!nap":
                time.sleep(0.3)
            case "!bytes":
                yield b"\xff\x00"
            case "!large":
                yield "x" * 1_000_000
            case _:
                yield part


class Model(Streamer):
    def predict(self, batch):
        return ["all at once"] * len(batch)
