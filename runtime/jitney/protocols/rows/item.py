"""A request to a Python model: one item, which only the worker decodes."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any
from uuid import uuid4

from starlette.datastructures import Headers

from jitney.bodies import decode
from jitney.bodies.encode import Reply
from jitney.bodies.tensors import Tensors
from jitney.formats.caller import Caller


class Item:
    count = 1
    kind: Hashable = None
    splits = False

    def __init__(self, content: decode.Body | Tensors, caller: Caller | None) -> None:
        self._payload = (content, caller)
        self.size = _size(content) if isinstance(content, dict) else decode.size(content)

    def payload(self, start: int, stop: int) -> Any:
        return self._payload

    def as_reply(self, answers: Sequence[Reply]) -> Reply:
        return answers[0]

    def as_tensors(self, answers: Sequence[Tensors]) -> Tensors:
        return answers[0]


def caller_of(parameters: Mapping[str, Any], headers: Mapping[bytes, bytes], request_id: str | None) -> Caller:
    request_id = request_id or headers.get(b"x-request-id", b"").decode("latin-1") or str(uuid4())
    return Caller(dict(parameters), Headers(raw=list(headers.items())), request_id)


def _size(tensors: Tensors) -> int:
    return sum(sum(map(len, array.flat)) if array.dtype == object else array.size for array in tensors.values()) or 1
