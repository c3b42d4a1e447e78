"""Each request's id, its line in the log, and its trace."""

import logging
import os
import re
from collections.abc import Mapping
from itertools import count

from jitney.telemetry import traces
from jitney.telemetry.entry import Entry
from jitney.telemetry.throttle import Throttle

log = logging.getLogger("jitney.requests")

ID_HEADER = b"x-request-id"
_USABLE_ID = re.compile(rb"[!-~]{1,128}")
# In the shape of a UUID, at a twentieth of the cost of making one.
_MADE_ID = b"%s-%s-4%s-8%s-%%012x" % tuple(os.urandom(4).hex()[:digits].encode() for digits in (8, 4, 3, 3))
_numbers = count()


def request_id(headers: Mapping[bytes, bytes]) -> bytes:
    """The caller's own, unless it is unfit for a header and a log."""
    if (given := headers.get(ID_HEADER)) and _USABLE_ID.fullmatch(given):
        return given
    return _MADE_ID % next(_numbers)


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
