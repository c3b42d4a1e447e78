"""A request to a text model: plain text, a JSON list, or Hugging Face's `{"inputs": ..., "parameters": ...}`."""

from collections.abc import Sequence
from typing import Any

from jitney.bodies.decode import Body, decode
from jitney.bodies.encode import Reply, encode
from jitney.errors import bad_input
from jitney.formats.interface import TakesTexts, Text

_FORMS = 'send UTF-8 text, or JSON such as {"inputs": "one text"} or {"inputs": ["one", "two"]}'


class TextRows:
    kind = None

    def __init__(self, signature: TakesTexts, body: Body) -> None:
        inputs = decode(body)
        self._parameters = signature.parameters
        self._lone = not isinstance(inputs, list)
        if isinstance(inputs, dict):
            if "inputs" not in inputs or inputs.keys() - {"inputs", "parameters"}:
                raise bad_input(f"the body has the keys {list(inputs)}, and may have inputs and parameters; {_FORMS}")
            try:
                self._parameters = signature.with_parameters(inputs.get("parameters") or {}).parameters
            except ValueError as error:
                raise bad_input(str(error)) from None
            inputs = inputs["inputs"]
            self._lone = not (isinstance(inputs, list) or signature.lists_lone_input)

        self._texts = [_text(value) for value in (inputs if isinstance(inputs, list) else [inputs])]
        if not self._texts or not len(body[1]):
            raise bad_input(f"the request holds no text; {_FORMS}")
        self.count = len(self._texts)
        self.size = max(len(text) if isinstance(text, str) else sum(map(len, text)) for text in self._texts) or 1

    def payload(self, start: int, stop: int) -> Any:
        return self._texts[start:stop], self._parameters

    def reply(self, answers: Sequence[Any]) -> Reply:
        results = [result for answer in answers for result in answer]
        return encode(results[0] if self._lone else results, as_npy=False)


def _text(value: Any) -> Text:
    match value:
        case str():
            return value
        case {"text": str(first), "text_pair": str(second), **rest} if not rest:
            return first, second
    raise bad_input(f"the model takes text, and got {type(value).__name__}; {_FORMS}")
