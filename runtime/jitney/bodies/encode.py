"""A model's result, as the reply that the caller gets."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from jitney.bodies import npy
from jitney.errors import model_failed

Headers = Sequence[tuple[bytes, bytes]]
Reply = tuple[int, Headers, bytes | memoryview]
"""A status, headers and a body. A plain tuple, since one is pickled for every request."""

JSON: Headers = ((b"content-type", b"application/json"),)
_TEXT: Headers = ((b"content-type", b"text/plain; charset=utf-8"),)
_BYTES: Headers = ((b"content-type", b"application/octet-stream"),)
_NPY: Headers = ((b"content-type", npy.MEDIA_TYPE.encode()),)

_JSON_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
# These describe the connection, which is the server's business.
_FRAMING = (b"connection", b"content-length", b"transfer-encoding")
_HEADER_NAME = re.compile(rb"[-!#$%&'*+.^_`|~0-9a-z]+")
_HEADER_VALUE = re.compile(rb"[^\x00-\x08\x0a-\x1f\x7f]*")


def encode(result: Any, *, as_npy: bool) -> Reply:
    if type(result) in (list, dict):
        return 200, JSON, as_json(result)
    if isinstance(result, bytes | bytearray | memoryview):
        return 200, _BYTES, bytes(result)
    if isinstance(result, str):
        return 200, _TEXT, result.encode()
    if as_npy and (array := as_array(result)) is not None:
        return 200, _NPY, npy.dump(array)
    if hasattr(result, "body"):
        return _response(result)
    return 200, JSON, as_json(result)


def as_array(value: Any) -> NDArray[Any] | None:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if hasattr(value, "detach"):  # A torch tensor, told without importing torch.
        tensor = value.detach().cpu()
        return np.asarray(tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor)
    return None


def as_json(result: Any) -> bytes:
    try:
        return orjson.dumps(result, default=_as_json_value, option=_JSON_OPTIONS)
    except orjson.JSONEncodeError as error:
        raise model_failed(
            f"the model's result cannot be written as JSON ({error}); "
            "return bytes, text, an array, or numbers and text in lists and dicts"
        ) from None


def _as_json_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):  # orjson takes only contiguous arrays of numbers itself.
        return value.tolist()
    if (array := as_array(value)) is not None:
        return array
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, tuple | set | frozenset):
        return list(value)
    raise TypeError


def _response(response: Any) -> Reply:
    _, default_headers, body = encode(response.body, as_npy=False)
    status = int(getattr(response, "status_code", 200))
    if not 200 <= status <= 599:
        raise model_failed(f"the model's response has status {status}; use one from 200 to 599")

    given = (getattr(response, "headers", None) or {}).items()
    headers = [(str(name).lower().encode("latin-1"), str(value).encode("latin-1")) for name, value in given]
    if not any(name == b"content-type" for name, _ in headers):
        media_type = getattr(response, "media_type", None)
        headers += [(b"content-type", str(media_type).encode("latin-1"))] if media_type else default_headers
    for name, value in headers:
        if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
            raise model_failed(f"the model's response header {name!r} has a character that HTTP forbids; remove it")
    return status, [header for header in headers if header[0] not in _FRAMING], b"" if status in (204, 304) else body
