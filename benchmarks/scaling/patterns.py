"""Half an hour of traffic. Each pattern maps a time to a rate, as a share of its peak."""

import math
from collections.abc import Callable

Pattern = Callable[[float], float]
LENGTH_S = 1800

_PLATEAUS = (0.3, 0.45, 0.7, 1.0, 0.6, 0.3)
_BURSTS = ((240, 60, 0.8), (780, 180, 1.0), (1400, 30, 0.8))
"""Each one's start, length and height."""


def daily(now: float) -> float:
    """A day pressed into that time, with nights at a fifth of the peak."""
    return 0.6 - 0.4 * math.cos(2 * math.pi * now / LENGTH_S)


def stepped(now: float) -> float:
    return _PLATEAUS[min(int(now / LENGTH_S * len(_PLATEAUS)), len(_PLATEAUS) - 1)]


def bursty(now: float) -> float:
    return next((height for start, length, height in _BURSTS if start <= now < start + length), 0.55)


def spiky(now: float) -> float:
    """Five times the traffic, without warning, for two minutes in every fifteen."""
    return 1.0 if 600 <= now % 900 < 720 else 0.2


PATTERNS: dict[str, Pattern] = {pattern.__name__: pattern for pattern in (daily, stepped, bursty, spiky)}
