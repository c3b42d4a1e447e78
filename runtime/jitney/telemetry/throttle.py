"""Keep a flood of failures from becoming a flood of log lines, which would slow the requests that work."""

import logging
from time import monotonic

_BURST_LINES = 50
_LINES_PER_S = 2


class Throttle:
    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._allowance = float(_BURST_LINES)
        self._asked = monotonic()
        self._left_out = 0

    def allows(self) -> bool:
        now = monotonic()
        self._allowance = min(self._allowance + (now - self._asked) * _LINES_PER_S, _BURST_LINES)
        self._asked = now
        if self._allowance < 1:
            self._left_out += 1
            return False
        self._allowance -= 1
        if self._left_out:
            self._log.warning("%d more failures were not logged; jitney_requests_total counts all.", self._left_out)
            self._left_out = 0
        return True
