"""What the protocol means, whichever transport carries it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Any

from numpy.typing import NDArray

from jitney.bodies.tensors import Tensors
from jitney.errors import bad_input
from jitney.formats.signature import Signature, TensorSpec
from jitney.protocols.call import Call
from jitney.protocols.catalog import VERSION
from jitney.protocols.open_inference.tensors import datatype_of
from jitney.protocols.rows import Rows, from_tensors
from jitney.scheduling.service import Service

_RESERVED = ("priority", "timeout", "binary_data_output", "triton_enable_empty_final_response")
_SEQUENCES = ("sequence_id", "sequence_start", "sequence_end")
_UNSUPPORTED_ON_TENSORS = ("classification", "shared_memory_region")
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

    async def answer(self, call: Call, signature: Signature, headers: Mapping[bytes, bytes]) -> Tensors:
        rows = self._rows(call, signature, headers)
        return self._wanted(rows.as_tensors(await call.answers(rows)))

    async def parts(self, call: Call, signature: Signature, headers: Mapping[bytes, bytes]) -> AsyncIterator[Tensors]:
        rows = self._rows(call, signature, headers)
        async for answers in call.parts(rows):
            yield self._wanted(rows.as_tensors(answers))

    def _rows(self, call: Call, signature: Signature, headers: Mapping[bytes, bytes]) -> Rows:
        if any(self.parameters.get(name) for name in _SEQUENCES):
            raise bad_input("the model keeps no state between requests; leave out sequence_id and its flags")
        if priority := self._count("priority"):
            call.priority = _HIGHEST_PRIORITY - priority
        if microseconds := self._count("timeout"):
            call.timeout_s = min(call.timeout_s, microseconds / 1e6)
        if signature.outputs:
            self._check_outputs([spec.name for spec in signature.outputs])
        own = {name: value for name, value in self.parameters.items() if name not in (*_RESERVED, *_SEQUENCES)}
        return from_tensors(signature, headers, self.inputs, own, self.id)

    def _count(self, name: str) -> int:
        value = self.parameters.get(name, 0)
        if type(value) is not int or value < 0:
            raise bad_input(f"the parameter {name} must be a whole number, and not negative")
        return value

    def _wanted(self, tensors: Tensors) -> Tensors:
        self._check_outputs(list(tensors))
        return {name: array for name, array in tensors.items() if name in self.outputs or not self.outputs}

    def _check_outputs(self, names: Sequence[str]) -> None:
        if unknown := [name for name in self.outputs if name not in names]:
            raise bad_input(f"the model has no output named {unknown[0]!r}; it gives {', '.join(names)}")


def check_tensor_parameters(name: str, parameters: Mapping[str, Any]) -> None:
    if asked := [key for key in _UNSUPPORTED_ON_TENSORS if parameters.get(key)]:
        raise bad_input(f"{name} asks for {asked[0]}, which this server does not offer; leave it out")


@cache
def server_metadata() -> dict[str, Any]:
    extensions = ["binary_tensor_data", "parameters", "schedule_policy"]
    return {"name": "jitney", "version": version("jitney"), "extensions": extensions}


def model_metadata(service: Service) -> dict[str, Any]:
    def described(spec: TensorSpec) -> dict[str, Any]:
        return {"name": spec.name, "datatype": datatype_of(spec.dtype), "shape": list(spec.shape or [-1])}

    signature = service.loaded_signature()
    return {
        "name": service.name,
        "versions": [VERSION],
        "platform": signature.platform,
        "inputs": list(map(described, signature.inputs)),
        "outputs": list(map(described, signature.outputs)),
    }
