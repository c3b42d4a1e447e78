"""Durations as Kubernetes writes them: `500ms`, `1m30s`."""

import re
from typing import Annotated, Any

from pydantic import GetCoreSchemaHandler, StringConstraints
from pydantic_core import CoreSchema, core_schema

from jitney_spec.schema import Rule, matches

_UNIT_S = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_TERM = r"([0-9]{1,6}(?:\.[0-9]+)?)(us|ms|s|m|h)"
_WELL_FORMED = matches(f"(?:{_TERM})+", "must be a duration with a unit, such as 500ms, 30s or 1m30s")


class Duration(str):
    """The text that the user wrote, which also knows its length."""

    seconds: float

    def __new__(cls, text: str) -> "Duration":
        self = super().__new__(cls, _WELL_FORMED.check(text))
        self.seconds = sum(float(number) * _UNIT_S[unit] for number, unit in re.findall(_TERM, text))
        return self

    @staticmethod
    def text_of(seconds: float) -> str:
        return f"{seconds:f}".rstrip("0").rstrip(".") + "s"

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        text = handler.generate_schema(Annotated[str, StringConstraints(max_length=32), _WELL_FORMED])
        return core_schema.no_info_after_validator_function(cls, text)


PositiveDuration = Annotated[
    Duration, Rule("must be longer than 0s", "self.matches('[1-9]')", lambda duration: duration.seconds > 0)
]
