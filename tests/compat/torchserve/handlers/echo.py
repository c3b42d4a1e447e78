"""A class that does not extend BaseHandler. It tells each caller what it was given."""

import os
import sys
from pathlib import Path


def shown(value):
    return [type(value).__name__, value.decode("latin-1") if isinstance(value, bytearray) else value]


class Echo:
    def initialize(self, context):
        folder = Path(context.system_properties["model_dir"]).resolve()
        self.setting = {
            "name": context.model_name,
            "manifest": context.manifest["model"],
            "config": context.model_yaml_config,
            "properties": context.system_properties,
            "files": sorted(str(file.relative_to(folder)) for file in folder.rglob("*.txt")),
            "is_at_home": Path.cwd() == folder == Path(sys.path[0]).resolve(),
            "pid": os.getpid(),
        }

    def handle(self, data, context):
        if context.get_request_header(0, "describe") == "True":
            return [{"author": "a test"}]
        asked = ("X-Trace", "explain", "url_path", "body", "photo")
        return [
            {
                "row": {name: shown(value) for name, value in row.items()},
                "headers": {name: context.get_request_header(index, name) for name in asked},
                "trace": context.get_all_request_header(index).get("X-Trace"),
                "id": context.get_request_id(index),
                "batch": len(data),
                **self.setting,
            }
            for index, row in enumerate(data)
        ]
