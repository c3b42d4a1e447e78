"""A request's content, as what its model takes; and the model's answers, as what the caller expects.

There is one class for each kind of `Signature`. Each reads a plain body or named tensors, and writes either.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Protocol

from jitney.bodies.encode import Reply
from jitney.bodies.tensors import Tensors
from jitney.formats.signature import Signature, TakesItems, TakesRecords, TakesTensors
from jitney.formats.torchserve.signature import TakesFields
from jitney.formats.triton.signature import TakesRequests
from jitney.protocols.rows.fields import Fields
from jitney.protocols.rows.item import Item, caller_of
from jitney.protocols.rows.records import Records
from jitney.protocols.rows.requests import TensorRequest
from jitney.protocols.rows.tensors import TensorRows


class Rows(Protocol):
    """Those of a model with sequences also have a `step`."""

    count: int
    size: int
    kind: Hashable
    splits: bool
    """Whether its rows may run in different batches."""

    def payload(self, start: int, stop: int) -> Any: ...
    def as_reply(self, answers: Sequence[Any]) -> Reply: ...
    def as_tensors(self, answers: Sequence[Any]) -> Tensors: ...


def from_body(
    signature: Signature, headers: Mapping[bytes, bytes], data: bytes | memoryview, query: Mapping[str, str]
) -> Rows:
    if isinstance(signature, TakesFields):
        return Fields.from_body(signature, headers, data, query)
    if isinstance(signature, TakesRequests):
        return TensorRequest.from_body(signature, headers, data, query)
    body = (headers.get(b"content-type", b"").decode("latin-1"), data)
    if isinstance(signature, TakesItems):
        return Item(body, caller_of(query, headers, None) if signature.reads_caller else None)
    if isinstance(signature, TakesTensors):
        return TensorRows.from_body(signature, body)
    assert isinstance(signature, TakesRecords)
    return Records.from_body(signature, body, query)


def from_tensors(
    signature: Signature,
    headers: Mapping[bytes, bytes],
    tensors: Tensors,
    parameters: Mapping[str, Any],
    request_id: str | None,
) -> Rows:
    if isinstance(signature, TakesFields):
        return Fields.from_tensors(signature, headers, tensors, parameters, request_id)
    if isinstance(signature, TakesRequests):
        return TensorRequest.from_tensors(signature, headers, tensors, parameters, request_id)
    if isinstance(signature, TakesItems):
        return Item(tensors, caller_of(parameters, headers, request_id) if signature.reads_caller else None)
    if isinstance(signature, TakesTensors):
        return TensorRows.from_tensors(signature, tensors)
    assert isinstance(signature, TakesRecords)
    return Records.from_tensors(signature, tensors, parameters)
