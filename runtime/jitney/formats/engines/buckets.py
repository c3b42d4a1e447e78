"""A compiled model sees only a few shapes, so that all of them can be compiled before it is ready."""

from collections.abc import Sequence


def buckets(smallest: int, largest: int) -> tuple[int, ...]:
    """Doubling from `smallest`, and ending with `largest`."""
    return (smallest, *buckets(smallest * 2, largest)) if smallest < largest else (largest,)


def bucket(size: int, sizes: Sequence[int]) -> int:
    """The first of `sizes` that holds `size`; with none, `size` itself."""
    return next((candidate for candidate in sizes if candidate >= size), size)
