"""`/openapi.json`. Requests' schemas come from the classes that read them."""

from collections.abc import Sequence
from typing import Any

from pydantic.json_schema import models_json_schema

from jitney.protocols.catalog import VERSION
from jitney.protocols.http.openai import EmbeddingsRequest
from jitney.protocols.http.routes import Route
from jitney.protocols.open_inference.documents import InferenceRequest
from jitney.protocols.open_inference.inference import server_metadata
from jitney.protocols.open_inference.tensors import DTYPES

Schema = dict[str, Any]
_SCHEMAS = "#/components/schemas/"
_TEXT, _COUNT, _NUMBER, _FLAG, _NULL = ({"type": kind} for kind in ("string", "integer", "number", "boolean", "null"))


def _object(optional: Schema | None = None, /, **required: Schema) -> Schema:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


_TENSOR: dict[str, Schema] = {"name": _TEXT, "datatype": {"enum": list(DTYPES)}, "shape": _list(_COUNT)}
_EMBEDDING = _object(object=_TEXT, index=_COUNT, embedding={"anyOf": [_TEXT, _list({"anyOf": [_NUMBER, _NULL]})]})
_DOCUMENTS = {
    "Live": _object(live=_FLAG),
    "Ready": _object({"name": _TEXT}, ready=_FLAG),
    "Ping": _object(status={"enum": ["Healthy", "Unhealthy"]}),
    "ServerMetadata": _object(name=_TEXT, version=_TEXT, extensions=_list(_TEXT)),
    "ModelMetadata": _object(
        name=_TEXT,
        versions=_list(_TEXT),
        platform=_TEXT,
        inputs=_list(_object(**_TENSOR)),
        outputs=_list(_object(**_TENSOR)),
    ),
    "InferenceResponse": _object(
        {"id": _TEXT}, model_name=_TEXT, model_version=_TEXT, outputs=_list(_object(**_TENSOR, data=_list({})))
    ),
    "Generate": _object({"id": {"anyOf": [_TEXT, _NULL]}, "parameters": {"type": "object"}}),
    "Generated": _object({"id": _TEXT}, model_name=_TEXT, model_version=_TEXT),
    "Embeddings": _object(
        object=_TEXT, model=_TEXT, data=_list(_EMBEDDING), usage=_object(prompt_tokens=_COUNT, total_tokens=_COUNT)
    ),
    "Models": _object(object=_TEXT, data=_list(_object(id=_TEXT, object=_TEXT, created=_COUNT, owned_by=_TEXT))),
    "Error": _object(code=_COUNT, type=_TEXT, message=_TEXT),
    "InferenceError": _object(error=_TEXT),
    "OpenAiError": _object(error=_object(message=_TEXT, type=_TEXT, code={"anyOf": [_TEXT, _NULL]})),
}
_BINARY: Schema = {"application/octet-stream": {}}
_OTHER_CONTENT: dict[str, Schema] = {
    "Anything": {"application/json": {"schema": {}}, "text/plain": {"schema": _TEXT}, "*/*": {}},
    "Events": {"text/event-stream": {}},
    "Metrics": {"text/plain": {}, "application/openmetrics-text": {}},
    "InferenceResponse": _BINARY,
}
_ERRORS = {
    "400": "Bad input",
    "413": "The body is too large",
    "500": "The model failed",
    "501": "The model only streams",
    "503": "Overloaded, or not loaded",
    "504": "Too late",
}
_HEADERS = [
    {"name": "Jitney-Timeout", "in": "header", "description": "A duration, such as 500ms", "schema": _TEXT},
    {"name": "Jitney-Priority", "in": "header", "description": "Higher goes first", "schema": _COUNT},
]


def describe(routes: Sequence[Route], models: Sequence[str]) -> Schema:
    _, requests = models_json_schema(
        [(InferenceRequest, "validation"), (EmbeddingsRequest, "validation")], ref_template=_SCHEMAS + "{model}"
    )
    schemas = _DOCUMENTS | requests["$defs"]
    schemas["EmbeddingsRequest"]["properties"]["model"]["examples"] = list(models)
    return {
        "openapi": "3.1.0",
        "info": {"title": "jitney", "version": server_metadata()["version"]},
        "paths": {
            route.path: dict.fromkeys(route.methods.lower().split(), _operation(route, models)) for route in routes
        },
        "components": {"schemas": schemas},
    }


def _operation(route: Route, models: Sequence[str]) -> Schema:
    error = _content({"/v1": "OpenAiError", "/v2": "InferenceError"}.get(route.path[:3], "Error"))
    responses = {"200": {"description": "The answer", "content": _content(route.reply)}}
    if route.body or "{model}" in route.path:
        statuses = {"404": "No such model", **(_ERRORS if route.body else {"503": "Not loaded"})}
        responses |= {status: {"description": meaning, "content": error} for status, meaning in statuses.items()}
    if route.reply in ("Ready", "Ping"):
        responses["503"] = {"description": "Not ready", "content": _content(route.reply)}

    in_path = {
        name: values for name, values in (("model", models), ("version", [VERSION])) if f"{{{name}}}" in route.path
    }
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {**_TEXT, "enum": list(values)}}
        for name, values in in_path.items()
    ]
    operation = {"summary": route.summary, "parameters": parameters, "responses": responses}
    if route.body is None:
        return operation
    responses["default"] = {"description": "A status that the model chose", "content": _content("Anything")}
    body = {"required": route.body != "Anything", "content": _content(route.body)}
    return {**operation, "parameters": parameters + _HEADERS, "requestBody": body}


def _content(name: str) -> Schema:
    is_document = name in _DOCUMENTS or name.endswith("Request")
    return ({"application/json": {"schema": {"$ref": _SCHEMAS + name}}} if is_document else {}) | _OTHER_CONTENT.get(
        name, {}
    )
