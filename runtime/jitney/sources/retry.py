"""Try again after a failure that may pass."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from jitney.errors import StartupError
from jitney.sources.redact import redact

log = logging.getLogger(__name__)
T = TypeVar("T")
WAITS_S = (0.5, 1, 2, 4)


class Transient(Exception):
    def __init__(self, cause: str, remedy: str = "Check the address and the network.") -> None:
        super().__init__(cause)
        self.remedy = remedy


def may_pass(status: int) -> bool:
    return status in (408, 429) or (status >= 500 and status != 501)


def retrying(attempt: Callable[[], T], reached: Callable[[], int] = lambda: 0) -> T:
    """The count starts anew whenever an attempt has `reached` further than any before it."""
    failures = furthest = 0
    while True:
        try:
            return attempt()
        except Transient as error:
            if reached() > furthest:
                failures, furthest = 0, reached()
            if failures == len(WAITS_S):
                raise StartupError(f"{failures + 1} attempts failed ({error}). {error.remedy}") from None
            log.warning("a download failed (%s); trying again in %g s", redact(str(error)), WAITS_S[failures])
            time.sleep(WAITS_S[failures])
            failures += 1
