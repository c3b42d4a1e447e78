"""A user's `Model` class, as a `Predictor`."""

import inspect
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any

from jitney.bodies.decode import Body, decode, is_npy
from jitney.bodies.encode import Reply, encode
from jitney.errors import StartupError, model_failed
from jitney.formats.interface import Predictor, TakesItems


class HookedModel(Predictor):
    signature = TakesItems()

    def __init__(self, model: Any) -> None:
        self._model = model
        self._predict = _hook(model, "predict", "batch")
        self._preprocess = _hook(model, "preprocess", "item")
        self._postprocess = _hook(model, "postprocess", "result")

    def prepare(self, payload: Body) -> Any:
        return self._preprocess(decode(payload))

    def predict(self, batch: list[Any]) -> Sequence[Any]:
        expected = len(batch)  # Taken first, since the model may empty the list.
        results = self._predict(batch)
        # Text or a dict of the right length would be dealt out to the callers by character or by key.
        if type(results) is not list and (isinstance(results, str | bytes | Mapping) or not isinstance(results, Sized)):
            raise model_failed(f"predict returned {type(results).__name__}; return a list with one result per item")
        if hasattr(results, "detach"):  # One copy from the GPU, and not one for each row.
            results = results.detach().cpu()
        if len(results := list(results)) != expected:
            raise model_failed(f"predict returned {len(results)} results for {expected} items; return one per item")
        return results

    def finish(self, result: Any, payload: Body) -> Reply:
        return encode(self._postprocess(result), as_npy=is_npy(payload))

    def warm_up(self) -> None:
        example = getattr(self._model, "example", None)
        if example is None:
            return
        (result,) = self.predict([self._preprocess(example)])
        if isinstance(result, Exception):
            raise result
        encode(self._postprocess(result), as_npy=False)


def _hook(model: Any, name: str, argument: str) -> Callable[[Any], Any]:
    hook: Callable[[Any], Any] | None = getattr(model, name, None)
    if hook is None:
        return _unchanged
    remedy = f"define it as `def {name}(self, {argument})`"
    if inspect.iscoroutinefunction(hook):
        raise StartupError(f"{type(model).__name__}.{name} is async, and would never be awaited; {remedy}.")
    try:
        inspect.signature(hook).bind(argument)
    except TypeError as error:
        raise StartupError(f"{type(model).__name__}.{name} cannot be called ({error}); {remedy}.") from None
    except ValueError:
        pass  # A native function need not have a signature.
    return hook


def _unchanged(value: Any) -> Any:
    return value
