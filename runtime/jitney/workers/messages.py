"""What the front and a worker say to each other.

The front sends a `Placement`, and the worker answers `Loaded` or `CannotLoad`. From then on the front sends one
`Batch` each time the worker has said that it is free, and the worker sends `Report`s. Times are `time.monotonic()`,
which the processes of one machine share.

`Grant`s have a socket of their own, since they must get through while the model runs.
"""

from collections.abc import Sequence
from typing import Any, Final, Literal, NamedTuple

from jitney.errors import ServingError
from jitney.formats.signature import Signature

PART: Final = 0
END: Final = 1
ERROR: Final = 2
Event = tuple[int, Literal[0, 1, 2], Any]
"""`(request, PART, answer)`, `(request, END, None)` or `(request, ERROR, ServingError)`."""
Job = tuple[int, Any, float]
"""A request's id, payload and deadline."""
STREAM_WINDOW: Final = 16
"""How many parts a stream may send before its first `Grant`."""


class Loaded(NamedTuple):
    signature: Signature


class CannotLoad(NamedTuple):
    message: str


class Batch(NamedTuple):
    jobs: list[Job]
    ask_after_s: float | None
    """How far into this call to ask for the next batch, so as to prepare it meanwhile. None: once it is answered."""
    streams: bool = False
    """Whether each job is a stream to start. Such a batch has no `Call`."""


class Grant(NamedTuple):
    request: int
    parts: int | None
    """How many more the stream may send. None stops it."""


class Call(NamedTuple):
    """How the oldest batch that the worker held has gone."""

    started: float
    model_s: float
    prepare_s: float
    skipped: Sequence[int]
    """The requests that never reached the model."""
    failure: ServingError | None
    """Set if the call failed as a whole. Its requests then have no events: the front decides what becomes of them."""


class Report(NamedTuple):
    events: Sequence[Event]
    call: Call | None
    free: bool
    """Whether the worker can take a batch. That is apart from any request's end, which may come earlier or later."""


class OutOfMemory(ServingError):
    """A failure that a smaller batch may avoid."""
