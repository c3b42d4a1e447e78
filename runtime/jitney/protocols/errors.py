"""Errors as `/predictions` sends them: `{code, type, message}`, with TorchServe's names for the types."""

import orjson

from jitney.bodies.encode import JSON, Reply
from jitney.errors import ServingError

_TYPES = {
    400: "BadRequestException",
    404: "ResourceNotFoundException",
    405: "MethodNotAllowedException",
    413: "RequestTooLargeException",
    503: "ServiceUnavailableException",
    504: "RequestTimeoutException",
}


def error_reply(error: ServingError, type_name: str | None = None) -> Reply:
    status = error.status
    type_name = type_name or _TYPES.get(status, _TYPES[400] if status < 500 else "InternalServerException")
    # A model's own message can hold half a surrogate pair, which JSON in UTF-8 cannot.
    message = error.message.encode(errors="replace").decode()
    headers = [*JSON, (b"retry-after", b"1")] if status == 503 else JSON
    return status, headers, orjson.dumps({"code": status, "type": type_name, "message": message})
