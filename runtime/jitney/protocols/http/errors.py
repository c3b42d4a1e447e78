"""An error's body, in the shape that each route's protocol prescribes."""

from typing import Any

from jitney.bodies.encode import JSON, Reply, as_json
from jitney.errors import ServingError
from jitney.protocols.catalog import ModelNotFound

_TORCHSERVE_TYPES = {
    404: "ResourceNotFoundException",
    405: "MethodNotAllowedException",
    413: "RequestTooLargeException",
    503: "ServiceUnavailableException",
    504: "RequestTimeoutException",
}


def error_reply(error: ServingError, path: str = "/predictions") -> Reply:
    headers = [*JSON, (b"retry-after", b"1")] if error.status == 503 else JSON
    return error.status, headers, as_json(_document(error, path))


def _document(error: ServingError, path: str) -> dict[str, Any]:
    # A model's own message can hold half a surrogate pair, which JSON in UTF-8 cannot.
    message = error.message.encode(errors="replace").decode()
    by_caller, no_model = error.status < 500, isinstance(error, ModelNotFound)
    if path.startswith("/v2"):
        return {"error": message}
    if path.startswith("/v1"):
        kind = "invalid_request_error" if by_caller else "server_error"
        return {"error": {"message": message, "type": kind, "code": "model_not_found" if no_model else None}}
    kind = _TORCHSERVE_TYPES.get(error.status, "BadRequestException" if by_caller else "InternalServerException")
    return {"code": error.status, "type": "ModelNotFoundException" if no_model else kind, "message": message}
