"""A download's progress, in whole log lines, which read as well in a pod's log as on a terminal."""

import logging
import sys
import threading
import time

log = logging.getLogger(__name__)


def amount(size_bytes: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size_bytes >= size:
            return f"{size_bytes / size:.1f} {unit}"
    return f"{size_bytes:.0f} B"


class Progress:
    """Silent until something is downloaded."""

    def __init__(self, label: str, total_bytes: int = 0) -> None:
        self.total_bytes = total_bytes
        self._label = label
        self._done_bytes = 0
        self._started: float | None = None
        self._next_line = 0.0
        self._interval_s = 2 if sys.stderr.isatty() else 10
        self._lock = threading.Lock()

    def advance(self, size_bytes: int) -> None:
        with self._lock:
            now = time.monotonic()
            self._done_bytes += size_bytes
            if self._started is None:
                self._started, self._next_line = now, now + self._interval_s
                log.info("Downloading %s", self._label)
            elif now >= self._next_line:
                self._next_line = now + self._interval_s
                done, total = self._done_bytes, self.total_bytes
                share = f" of {amount(total)} ({done / total:.0%})" if total else ""
                rate = amount(done / (now - self._started))
                log.info("Downloading %s: %s%s, %s/s", self._label, amount(done), share, rate)

    def finish(self) -> None:
        if self._started is not None:
            took_s = time.monotonic() - self._started
            log.info("Downloaded %s: %s in %.1f s", self._label, amount(self._done_bytes), took_s)
