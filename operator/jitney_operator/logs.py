"""One JSON object a line, with the keys that a model's pod uses."""

import json
import logging
from datetime import UTC, datetime


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = super().format(record)
        return json.dumps({"time": time, "level": record.levelname.lower(), "logger": record.name, "message": message})


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json())
    logging.basicConfig(level=level, handlers=[handler])
    logging.getLogger("hpack").setLevel(logging.WARNING)  # At debug, it prints each header, tokens included.
    if level != "DEBUG":
        logging.getLogger("kopf.objects").setLevel(logging.WARNING)  # It reports every event that it hands over.
