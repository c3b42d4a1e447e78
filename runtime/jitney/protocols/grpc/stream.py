"""One `ModelStreamInfer` call. Its requests run at once, and may be for any of the models."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from jitney.errors import ServingError
from jitney.formats.triton.signature import Answer, TakesRequests
from jitney.hosting.catalog import Catalog
from jitney.protocols.grpc.calls import admitted, headers_of, text_of
from jitney.protocols.open_inference.protobuf import parse_request, read_request, response_fields
from jitney.scheduling.service import Service
from jitney.tasks import until_one_fails

# Past this, a stream is not read until its client reads some answers.
_MOST_UNANSWERED = 1024


class InferenceStream:
    def __init__(self, catalog: Catalog, context: Any) -> None:
        self._catalog, self._context = catalog, context
        self._ends_on_error = headers_of(context).get(b"triton_grpc_error") == b"true"
        self._writing, self._room = asyncio.Lock(), asyncio.Semaphore(_MOST_UNANSWERED)
        self._last_in_line: asyncio.Task[None] | None = None

    async def run(self, messages: AsyncIterator[bytes]) -> None:
        async with until_one_fails() as answers:
            async for message in messages:
                await self._room.acquire()
                answering = answers.create_task(self._answer(parse_request(message), len(message)))
                answering.add_done_callback(lambda _: self._room.release())

    async def _answer(self, request: Any, size_bytes: int) -> None:
        """An error is a message, and ends the stream only if the caller has asked for that."""
        try:
            service = self._catalog.find(request.model_name, request.model_version)
            is_ordinary = isinstance(service.signature, TakesRequests) and service.signature.predicts
            await (self._in_line if is_ordinary else self._in_parts)(service, request, size_bytes)
        except ServingError as error:
            await self._write(request, "", Answer({}, error=error))

    async def _in_parts(self, service: Service, request: Any, size_bytes: int) -> None:
        with admitted(service, self._context, size_bytes) as call:
            inference, ended = read_request(request), False
            async for answer in inference.parts(call):
                await self._write(request, service.version, answer)
                ended = answer.final
        if not ended and inference.parameters.get("triton_enable_empty_final_response"):
            await self._write(request, "", Answer({}))

    async def _in_line(self, service: Service, request: Any, size_bytes: int) -> None:
        """Triton answers a stream's requests to models that are not decoupled in order, and clients may go by that."""
        ahead, self._last_in_line = self._last_in_line, asyncio.current_task()
        try:
            with admitted(service, self._context, size_bytes) as call:
                answer = await read_request(request).answer(call)
        except ServingError as error:
            answer = Answer({}, error=error)
        if ahead:  # Only now that the call is closed, since one ahead may be waiting for this sequence's place.
            await asyncio.wait([ahead])
        await self._write(request, service.version, answer)

    async def _write(self, request: Any, version: str, answer: Answer) -> None:
        if answer.error and self._ends_on_error:
            raise answer.error
        fields = response_fields(request, version, answer)
        fields["parameters"]["triton_final_response"] = {"bool_param": answer.final}
        async with self._writing:
            await self._context.write(
                {"error_message": answer.error and text_of(answer.error), "infer_response": fields}
            )
