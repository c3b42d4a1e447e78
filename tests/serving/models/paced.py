"""A model whose costs are its parameters. It sleeps, so they hold on a busy machine, unless it is told to spin."""

import os
import time


class Model:
    def __init__(self, context):
        self.costs = dict.fromkeys(("prepare_s", "call_s", "row_s", "spin_s"), 0) | context.parameters

    def preprocess(self, item):
        time.sleep(self.costs["prepare_s"])
        return item if isinstance(item, str) else None

    def predict(self, batch):
        if "die" in batch:
            os._exit(7)
        time.sleep(self.costs["call_s"] + self.costs["row_s"] * len(batch))
        until = time.process_time() + self.costs["spin_s"]
        while time.process_time() < until:
            pass
        return [RuntimeError("it was told to") if item == "fail" else "done" for item in batch]
