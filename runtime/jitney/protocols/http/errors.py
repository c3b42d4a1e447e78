"""An error's body, in the shape that each route's protocol prescribes."""

from typing import Any

from jitney.bodies.encode import JSON, Reply, as_json
from jitney.errors import ServingError
from jitney.formats.torchserve.signature import TorchServeError
from jitney.hosting.catalog import ModelNotFound, VersionNotFound

_HEADERS = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}
_TORCHSERVE_TYPES = {
    401: "InvalidKeyException",
    404: "ResourceNotFoundException",
    405: "MethodNotAllowedException",
    408: "RequestTimeoutException",
    413: "RequestTooLargeException",
    503: "ServiceUnavailableException",
    504: "RequestTimeoutException",
}


def error_reply(error: ServingError, path: str = "/predictions") -> Reply:
    return error.status, [*JSON, *_HEADERS.get(error.status, ())], as_json(_document(error, path))


def schema_of(path: str) -> str:
    """The name of its errors' schema in `openapi`."""
    if path.endswith((":predict", ":explain")):  # TorchServe's, though under /v1.
        return "Error"
    return {"/v1": "OpenAiError", "/v2": "InferenceError"}.get(path[:3], "Error")


def _document(error: ServingError, path: str) -> dict[str, Any]:
    # A model's own message can hold half a surrogate pair, which JSON in UTF-8 cannot.
    message = error.message.encode(errors="replace").decode()
    if (schema := schema_of(path)) == "InferenceError":
        return {"error": message}
    if schema == "OpenAiError":
        kind = "invalid_request_error" if error.status < 500 else "server_error"
        code = "model_not_found" if isinstance(error, ModelNotFound) else None
        return {"error": {"message": message, "type": kind, "code": code}}
    return {"code": error.status, "type": _torchserve_type(error), "message": message}


def _torchserve_type(error: ServingError) -> str:
    if isinstance(error, TorchServeError):
        return error.type
    if isinstance(error, ModelNotFound):
        return "ModelVersionNotFoundException" if isinstance(error, VersionNotFound) else "ModelNotFoundException"
    usual = "BadRequestException" if error.status < 500 else "InternalServerException"
    return _TORCHSERVE_TYPES.get(error.status, usual)
