"""A TorchServe handler, as a `Predictor`."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

from ts.context import Context
from ts.utils.util import PredictionException

from jitney.bodies.encode import Reply
from jitney.errors import OutOfMemory, ServingError
from jitney.formats.interface import Outlet, Predictor
from jitney.formats.torchserve import replies
from jitney.formats.torchserve.editions import Plan
from jitney.formats.torchserve.signature import Payload, TorchServeError
from jitney.formats.torchserve.turn import Turn

Handle = Callable[[list[dict[str, Any]] | None, Context], Any]


class HandlerModel(Predictor):
    def __init__(self, handle: Handle, context: Context, plan: Plan) -> None:
        self.signature = plan.signature
        self._handle = handle
        self._context = context
        self._decodes = plan.parameters.decode_input_request
        self._turns: dict[str, Turn] = {}
        context.cl_socket = self

    def open(self, payload: Payload, outlet: Outlet) -> Turn:
        return Turn(payload, outlet, self._decodes)

    def predict(self, batch: list[Turn]) -> Sequence[Reply | ServingError]:
        context = self._context
        self._turns = turns = {turn.id: turn for turn in batch}
        if len(turns) < len(batch):  # Callers may choose their ids, and a handler tells its requests apart by them.
            self._turns = turns = {f"{turn.id}-{index}": turn for index, turn in enumerate(batch)}
        context.request_processor = batch
        context.request_ids = context.metrics.request_ids = dict(enumerate(turns))
        started = perf_counter()
        try:
            results = self._handle([turn.row for turn in batch], context)
        except Exception as error:
            raise _failure(error) from error
        if not isinstance(results, list):
            raise TorchServeError(503, f"Invalid model predict output: a {type(results).__name__}, and not a list")
        if len(results) != len(batch):
            raise TorchServeError(503, f"number of batch response mismatched: {len(results)} for {len(batch)} requests")
        context.metrics.time_prediction(perf_counter() - started)
        # Here and not in `finish`, by which time the handler may be filling the same buffers again.
        return list(map(Turn.reply, batch, results))

    def sendall(self, frame: bytes) -> None:
        """Stands in for the socket that `send_intermediate_predict_response` writes to."""
        code, message, bodies = replies.read_frame(frame)
        if code != 200:
            raise PredictionException(message, code)
        for request_id, body in bodies.items():
            if turn := self._turns.get(request_id):
                turn.send(body)

    def warm_up(self) -> None:
        """An archive has no example to run."""


def _failure(error: Exception) -> ServingError:
    """With TorchServe's statuses. Only a `PredictionException` is meant for the caller's eyes."""
    if isinstance(error, PredictionException):
        status = {413: 507}.get(error.error_code, error.error_code)
        return TorchServeError(status if status in range(400, 600) else 500, str(error.message))
    if isinstance(error, MemoryError) or "CUDA" in str(error):
        return OutOfMemory(507, "Out of resources")
    return TorchServeError(503, "Prediction failed")
