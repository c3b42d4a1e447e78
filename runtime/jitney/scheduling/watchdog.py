"""Notice a worker that has hung, and a reader so slow that it holds a worker up."""

from http import HTTPStatus

from jitney.errors import ServingError
from jitney.scheduling.backlog import Backlog
from jitney.scheduling.lane import Lane
from jitney.scheduling.streams import Streams
from jitney_spec import Duration

_PATIENCE_WITH_A_READER_S = 5.0


def has_hung(lane: Lane, streams: Streams, limit: Duration, now: float) -> bool:
    since = min([lane.progressed if lane.batches else now, *streams.silent_since(lane.worker)])
    return now - since > limit.seconds


def cut_slow_readers(lane: Lane, backlog: Backlog, now: float, elapsed_s: float) -> None:
    """A call that sends parts waits for their reader. That is no hang, but it may not go on while others wait."""
    running = backlog.still_open(lane.batches[0]) if lane.batches else []
    for request in running:
        if not request.stream or request.stream.credit > 0:
            continue
        lane.progressed = now
        if len(running) > 1 or len(lane.batches) > 1 or len(backlog):
            request.stream.held_others_s += elapsed_s
        if request.stream.held_others_s > _PATIENCE_WITH_A_READER_S:
            message = "the reply was read so slowly that it held other requests up; read each part as it comes"
            backlog.finish(request, ServingError(HTTPStatus.REQUEST_TIMEOUT, message))
