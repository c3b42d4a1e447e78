"""What a request for inference means, whichever transport carries it."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from jitney.bodies.tensors import Tensors
from jitney.errors import bad_input
from jitney.formats.signature import Signature, TakesItems
from jitney.formats.triton.signature import Answer, TakesRequests
from jitney.protocols.call import Call
from jitney.protocols.open_inference.classification import classified
from jitney.protocols.rows import Rows, from_tensors
from jitney.protocols.rows.item import Item
from jitney.protocols.rows.requests import RESERVED_PARAMETERS, SEQUENCE_PARAMETERS, TensorRequest, whole_number

# In this protocol 1 is the highest priority, and a request that names any goes before those that name none.
_HIGHEST_PRIORITY = 2**64


@dataclass
class Inference:
    """One request."""

    id: str | None
    parameters: Mapping[str, Any]
    inputs: Tensors = field(default_factory=dict)
    outputs: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    """Those that the caller asked for, with the parameters of each. None means all."""

    def add_input(self, name: str, array: NDArray[Any]) -> None:
        if name in self.inputs:
            raise bad_input(f"there are two inputs named {name!r}; send each once")
        self.inputs[name] = array

    async def answer(self, call: Call) -> Answer:
        signature = call.service.loaded_signature()
        rows = self._rows(call, signature)
        return self._answer(signature, rows, await call.answers(rows), final=True)

    async def parts(self, call: Call) -> AsyncGenerator[Answer, None]:
        """An error that ends the request is raised; one that a decoupled model goes on from is in an answer."""
        signature = call.service.loaded_signature()
        rows = self._rows(call, signature)
        async for answers in call.parts(rows):
            yield self._answer(signature, rows, answers, final=not call.is_streaming)

    def _rows(self, call: Call, signature: Signature) -> Rows:
        if signature.outputs:
            self._check_outputs([spec.name for spec in signature.outputs])
        self._rank(call, signature)
        if isinstance(signature, TakesRequests):
            return TensorRequest(signature, self.inputs, self.parameters, self.id, tuple(self.outputs))
        if any(self.parameters.get(name) for name in SEQUENCE_PARAMETERS):
            raise bad_input("the model keeps no state between such requests; leave out sequence_id and its flags")
        if microseconds := whole_number(self.parameters, "timeout"):
            call.timeout_s = min(call.timeout_s, microseconds / 1e6)
        own = {name: value for name, value in self.parameters.items() if name not in RESERVED_PARAMETERS}
        if isinstance(signature, TakesItems):
            return Item.from_tensors(signature, call.headers, self.inputs, own, self.id)
        return from_tensors(signature, call.headers, self.inputs, own)

    def _rank(self, call: Call, signature: Signature) -> None:
        level = whole_number(self.parameters, "priority")
        batching = signature.config.get("dynamic_batching", {}) if isinstance(signature, TakesRequests) else {}
        if not batching.get("priority_levels"):
            call.priority = _HIGHEST_PRIORITY - level if level else call.priority
        elif 1 <= level <= batching["priority_levels"]:
            call.priority = batching["default_priority_level"] - level

    def _answer(self, signature: Signature, rows: Rows, answers: Sequence[Any], *, final: bool) -> Answer:
        if isinstance(signature, TakesRequests):
            answer: Answer = answers[0]
        else:
            tensors = rows.as_tensors(answers)
            self._check_outputs(list(tensors))
            answer = Answer({name: tensors[name] for name in tensors if name in (self.outputs or tensors)}, final=final)
        for name, parameters in self.outputs.items():
            if parameters.get("classification") and name in answer.tensors:
                count = whole_number(parameters, "classification")
                answer.tensors[name] = classified(signature, name, answer.tensors[name], count)
        return answer

    def _check_outputs(self, names: Sequence[str]) -> None:
        if unknown := [name for name in self.outputs if name not in names]:
            raise bad_input(f"the model has no output named {unknown[0]!r}; it gives {', '.join(names)}")


def check_tensor_parameters(name: str, parameters: Mapping[str, Any]) -> None:
    if parameters.get("shared_memory_region"):
        raise bad_input(f"{name} asks for shared memory, which this server does not offer; send it in the request")
