"""Which inputs are sent, in what order, and when. Every server in a round gets the same seed."""

import random
from itertools import accumulate


def passes(inputs: int, at_least: float, seed: int) -> list[int]:
    """Indices that make whole, shuffled passes over the inputs, so that every server does the same mix of work.

    A window of fixed time would not: it would credit a scheduler for short texts while long ones still waited, and
    would count a whole batch or none of it at each edge.
    """
    rng = random.Random(seed)
    order = rng.sample(range(inputs), inputs)
    while len(order) < at_least:
        order += rng.sample(range(inputs), inputs)
    return order


def poisson_arrivals_s(count: int, per_s: float, seed: int) -> list[float]:
    """A Poisson process, given that exactly `count` requests arrive: its mean rate is `per_s` even in a short run."""
    rng = random.Random(seed)
    times = list(accumulate(rng.expovariate(1) for _ in range(count)))
    return [time / times[-1] * count / per_s for time in times]
