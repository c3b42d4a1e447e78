"""The server of models/puppet.py, which a test can hold still, so that nothing depends on timing."""

import json
from contextlib import contextmanager
from uuid import uuid4

from tests.serving.server import MODELS, Server, eventually, write_resource


class Puppet(Server):
    def __init__(self, folder, *arguments, env=None, **spec):
        super().__init__(folder, write_resource(folder, MODELS / "puppet.py", **spec), *arguments, env=env)

    def calls(self):
        """The ids in each call to `predict`, but for those of `held`."""
        return [ids for ids in self._all_calls() if not str(ids[0]).startswith("hold")]

    @contextmanager
    def held(self):
        """Keep a worker busy, so that whatever is sent meanwhile waits."""
        gate = f"hold-{uuid4()}"
        reply = self.send({"id": gate, "until": gate})
        eventually(lambda: [gate] in self._all_calls())
        try:
            yield reply
        finally:
            (self.folder / gate).touch()

    def together(self, *items):
        """The replies to items that were all waiting at once."""
        with self.held():
            futures = [self.enqueue(item) for item in items]
        return [future.result() for future in futures]

    def _all_calls(self):
        file = self.folder / "calls.jsonl"
        return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []
