"""How long to fuzz, and inputs that are nearly right, since random bytes seldom get past a parser's first line."""

import os
from contextlib import contextmanager

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from jitney.errors import ServingError, StartupError

LONG_RUN = int(os.environ.get("JITNEY_FUZZ_EXAMPLES", 0))
fuzz = settings(
    max_examples=LONG_RUN or 80, derandomize=not LONG_RUN, deadline=None, suppress_health_check=list(HealthCheck)
)

EDGES = (0, 1, -1, 2, 255, 2**31, 2**32, 2**63 - 1, 2**63, 2**64 - 1, -(2**63))
integers = st.sampled_from(EDGES) | st.integers(-3, 9)
scalars = st.none() | st.booleans() | integers | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=4)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=6,
)

_SPLICES = (
    b"",
    b"\0",
    b"\xff",
    b"\r\n",
    b"\n",
    b"-",
    b"\\",
    b'"',
    b"{",
    b"[" * 2000,
    b"9" * 25,
    b"9" * 5000,
    "²".encode(),
)


@st.composite
def damaged(draw, *samples, words=()):
    """One of the samples, with a few stretches replaced by stray bytes or by the format's own words."""
    data = bytearray(draw(st.sampled_from(samples)))
    splices = st.sampled_from((*words, *_SPLICES)) | st.binary(max_size=4)
    # Hypothesis favours small numbers, which would leave all but the start alone.
    places = draw(st.randoms(use_true_random=True))
    for _ in range(draw(st.integers(1, 3))):
        start = places.randrange(len(data) + 1)
        data[start : start + draw(st.sampled_from((0, 1, 1, 2, 4, 16, len(data))))] = draw(splices)
    return bytes(data)


@contextmanager
def only_a_refusal():
    """Any other exception fails the test."""
    try:
        yield
    except ServingError as error:
        if not (400 <= error.status < 500 and error.message):
            raise
    except StartupError as error:
        if not str(error):
            raise
