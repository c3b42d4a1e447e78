"""Split a batch of texts into forward passes. The front saw only characters; here the true lengths are known."""

from collections.abc import Sequence


def plan_passes(lengths: Sequence[int], pass_cost_tokens: float, token_budget: int, most_rows: int) -> list[list[int]]:
    """The cheapest grouping, as indices with each group's longest last.

    A pass costs its rows times its longest row, plus `pass_cost_tokens`. It stays within the budget unless it is a
    single text.
    """
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    # For the `end` shortest texts: the least that they can cost, and where their last pass then starts.
    best = [(0.0, 0)]
    for end, longest in enumerate(order, 1):
        length = lengths[longest]
        starts = range(max(0, end - min(max(1, token_budget // length), most_rows)), end)
        best.append(min((best[start][0] + pass_cost_tokens + (end - start) * length, start) for start in starts))

    passes = []
    end = len(order)
    while end:
        start = best[end][1]
        passes.append(order[start:end])
        end = start
    return passes
