"""A model that does what each item tells it to, and writes down every call."""

import json
import os
import time
from pathlib import Path


class Teapot(Exception):
    status_code = 418


class Model:
    def __init__(self, context):
        while Path("hold-load").exists():
            time.sleep(0.01)
        if Path("fail-load").exists():
            raise RuntimeError("the weights are gone")

    def preprocess(self, item):
        Path(f"prepared-{item['id']}").touch()
        if item.get("do") == "fail-preprocess":
            raise ValueError("not this one")
        return item

    def predict(self, batch):
        with Path("calls.jsonl").open("a") as calls:
            calls.write(json.dumps([item["id"] for item in batch]) + "\n")
        time.sleep(max(item.get("sleep", 0) for item in batch))
        return [self._obey(item) for item in batch]

    def postprocess(self, result):
        if result.get("do") == "fail-postprocess":
            raise KeyError("label")
        return result

    def _obey(self, item):
        while "until" in item and not Path(item["until"]).exists():
            time.sleep(0.005)
        match item.get("do"):
            case "raise":
                raise RuntimeError("the whole call failed")
            case "fail-slot":
                return ValueError("only this one")
            case "teapot":
                return Teapot("short and stout")
            case "die":
                os._exit(7)
        return {**item, "pid": os.getpid(), "threads": os.environ["OMP_NUM_THREADS"]}
