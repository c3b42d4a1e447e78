"""A user's `Model` class, as a `Predictor`."""

import inspect
from collections.abc import Callable, Generator, Mapping, Sequence, Sized
from contextlib import closing, suppress
from copy import deepcopy
from itertools import islice
from typing import Any, NamedTuple

from starlette.datastructures import Headers

from jitney.bodies.decode import Body, decode, is_npy
from jitney.bodies.encode import Reply, as_array, encode
from jitney.bodies.tensors import Tensors, as_tensors
from jitney.errors import ServingError, StartupError, model_failed
from jitney.formats.caller import Caller
from jitney.formats.interface import Example, Predictor
from jitney.formats.signature import TakesItems

Payload = tuple[Body | Tensors, Caller | None]
_ARGUMENTS = {"predict": "batch", "preprocess": "item", "postprocess": "result", "stream": "item"}


class _Decoded(NamedTuple):
    """In place of a body: the model's example, which need not survive being encoded."""

    item: Any


class HookedModel(Predictor):
    def __init__(self, model: Any) -> None:
        self._model = model
        hooks = {name: hook for name in _ARGUMENTS if (hook := getattr(model, name, None)) is not None}
        readers = {name for name, hook in hooks.items() if _reads_request(hook, f"{type(model).__name__}.{name}")}
        uniform = {name: _uniform(hook, name in readers) for name, hook in hooks.items()}
        self._preprocess, self._postprocess, self._stream = map(uniform.get, ("preprocess", "postprocess", "stream"))
        self.signature = TakesItems(
            platform="python", predicts="predict" in hooks, streams="stream" in hooks, reads_caller=bool(readers)
        )

    def prepare(self, payload: Payload | tuple[_Decoded, None]) -> Any:
        content, caller = payload
        if isinstance(content, _Decoded):  # Each row gets copies, since hooks may change what they are given.
            item, caller = deepcopy(content.item), _warm_up_caller()
        else:
            item = content if isinstance(content, dict) else decode(content)
        return self._preprocess(item, caller) if self._preprocess else item

    def predict(self, batch: list[Any]) -> Sequence[Any]:
        expected = len(batch)  # Taken first, since the model may empty the list.
        results = self._model.predict(batch)
        # Text or a dict of the right length would be dealt out to the callers by character or by key.
        if type(results) is not list and (isinstance(results, str | bytes | Mapping) or not isinstance(results, Sized)):
            raise model_failed(f"predict returned {type(results).__name__}; return a list with one result per item")
        if hasattr(results, "detach"):  # One copy from the GPU, and not one for each row.
            results = results.detach().cpu()
        if len(results := list(results)) != expected:
            raise model_failed(f"predict returned {len(results)} results for {expected} items; return one per item")
        return results

    def stream(self, item: Any, payload: Payload) -> Generator[Any, None, None]:
        assert self._stream is not None
        parts = self._stream(item, payload[1])
        if isinstance(parts, str | bytes | Mapping | None):
            raise model_failed(f"stream returned {type(parts).__name__}; yield each part instead")
        yield from parts

    def finish(self, result: Any, payload: Payload) -> Reply | Tensors:
        content, caller = payload
        if self._postprocess:
            result = self._postprocess(result, caller)
        return as_tensors(result) if isinstance(content, dict) else encode(result, as_npy=is_npy(content))

    def warm_up(self) -> None:
        example = getattr(self._model, "example", None)
        if example is None:
            return
        payload = (("", b""), _warm_up_caller())
        item = self._preprocess(example, payload[1]) if self._preprocess else example
        if self.signature.predicts:
            results = self.predict([item])
        else:
            with closing(self.stream(item, payload)) as parts:
                results = list(islice(parts, 1))
        for result in results:
            if isinstance(result, Exception):
                raise result
            self.finish(result, payload)

    def examples(self) -> Sequence[Example]:
        example = getattr(self._model, "example", None)
        if example is None or not self.signature.predicts:
            return ()
        return [Example((_Decoded(example), None), _size_if_sent(example))]


def _warm_up_caller() -> Caller:
    return Caller({}, Headers(), "warm-up")


def _size_if_sent(item: Any) -> int:
    if (array := as_array(item)) is not None:
        return array.size or 1
    with suppress(ServingError):
        return len(encode(item, as_npy=False)[2]) or 1
    return 1


def _reads_request(hook: Callable[..., Any], label: str) -> bool:
    """Raises unless the hook can be called as jitney will call it."""
    name = label.rpartition(".")[2]
    remedy = f"define it as `def {name}(self, {_ARGUMENTS[name]})`"
    if inspect.iscoroutinefunction(hook) or inspect.isasyncgenfunction(hook):
        raise StartupError(f"{label} is async, and would never be awaited; {remedy}.")
    try:
        signature = inspect.signature(hook)
        # A hook's first argument is its item, even if it is named `request`.
        reads = name != "predict" and "request" in list(signature.parameters)[1:]
        signature.bind(None, **({"request": None} if reads else {}))
    except TypeError as error:
        raise StartupError(f"{label} cannot be called ({error}); {remedy}.") from None
    except ValueError:  # A native function need not have a signature.
        return False
    return reads


def _uniform(hook: Callable[..., Any], reads_request: bool) -> Callable[[Any, Caller | None], Any]:
    return (lambda value, caller: hook(value, request=caller)) if reads_request else (lambda value, _: hook(value))
