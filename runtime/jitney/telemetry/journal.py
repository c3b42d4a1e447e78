"""Hand each request that has ended to the log and to the traces."""

import logging

from jitney.telemetry import traces
from jitney.telemetry.entry import Entry
from jitney.telemetry.throttle import Throttle

log = logging.getLogger("jitney.requests")


class Journal:
    def __init__(self, *, logs_all: bool = False) -> None:
        self._logs_all = logs_all
        self._recorder = traces.configure()
        self._throttle = Throttle(log)
        self.wants_all = logs_all or self._recorder is not None
        """If not, it need only be told of failures."""

    def record(self, entry: Entry) -> None:
        if self._recorder:
            self._recorder.record(entry)
        failed = entry.status >= 400
        if self._logs_all or (failed and self._throttle.allows()):
            # No error's text, which may quote the request.
            fields = {name: getattr(entry, name) for name in ("request_id", "model", "status", "batch_rows")}
            fields["duration_s"] = round(entry.ended - entry.arrived, 6)
            log.log(logging.WARNING if failed else logging.INFO, "Answered %d.", entry.status, extra=fields)

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()
