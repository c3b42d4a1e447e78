"""Building blocks that make pydantic and the API server accept the same documents."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, GetJsonSchemaHandler, model_validator
from pydantic.alias_generators import to_camel
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema


@dataclass(frozen=True)
class Rule:
    """One constraint, said twice: in CEL for `kubectl apply`, and in Python for `jitney serve`.

    Use it as `Annotated` metadata on a field, or list it in a section's `rules`.
    """

    message: str
    cel: str
    holds: Callable[[Any], object]

    def check(self, value: Any) -> Any:
        if not self.holds(value):
            raise ValueError(self.message)
        return value

    def add_to(self, schema: JsonSchemaValue) -> JsonSchemaValue:
        schema.setdefault("x-kubernetes-validations", []).append({"rule": self.cel, "message": self.message})
        return schema

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self.check, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return self.add_to(handler(schema))


def matches(pattern: str, message: str) -> Rule:
    """A string must match `pattern`, which has to mean the same to RE2 and to `re`."""
    return Rule(message, f"self.matches(r'^({pattern})$')", re.compile(pattern, re.ASCII).fullmatch)


def _publish_rules(schema: JsonSchemaValue, section: type["Section"]) -> None:
    for rule in section.rules:
        rule.add_to(schema)


class Section(BaseModel):
    """A mapping in the resource. Like the API server, it converts no types and knows no other keys."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        strict=True,
        protected_namespaces=(),
        use_attribute_docstrings=True,
        json_schema_extra=_publish_rules,
    )
    rules: ClassVar[tuple[Rule, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = {field.alias for field in cls.model_fields.values()}
        return {key: value for key, value in data.items() if value is not None or key not in known}

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        for rule in self.rules:
            rule.check(self)
        return self

    def as_written(self) -> dict[str, Any]:
        """Only the fields that the user set, under their YAML names."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)
