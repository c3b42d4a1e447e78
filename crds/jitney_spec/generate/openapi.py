"""Turn pydantic's JSON Schema into the structural schema that the API server wants."""

import json
from typing import Any

from jitney_spec.schema import Section

Schema = dict[str, Any]


def structural(section: type[Section]) -> Schema:
    schema = section.model_json_schema()
    return _convert(schema, schema.pop("$defs", {}))


def _convert(schema: Schema, definitions: Schema) -> Schema:
    schema = dict(schema)
    if reference := schema.pop("$ref", None):
        return _convert(definitions[reference.rpartition("/")[2]] | schema, definitions)
    if choices := schema.pop("anyOf", None):
        # `X | None`. The API server drops a null, so it needs no place in the schema.
        (choice,) = (choice for choice in choices if choice != {"type": "null"})
        return _convert(choice | schema, definitions)

    schema.pop("title", None)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "description" in schema:
        schema["description"] = " ".join(schema["description"].split())
    # Said and not stored: a stored default could not be told from the user's choice, and could never be changed.
    if (default := schema.pop("default", None)) is not None and not isinstance(default, dict):
        written = default if isinstance(default, str) else json.dumps(default)
        schema["description"] = f"{schema.get('description', '')} Default: {written}."

    if "properties" in schema:
        schema["properties"] = {name: _convert(field, definitions) for name, field in schema["properties"].items()}
    if "items" in schema:
        schema["items"] = _convert(schema["items"], definitions)
    match schema.pop("additionalProperties", False):
        case True:
            schema["x-kubernetes-preserve-unknown-fields"] = True
        case dict(values):
            schema["additionalProperties"] = _convert(values, definitions)
    return {key: schema[key] for key in sorted(schema, key=lambda key: (key != "description", key != "type"))}
