"""A request's content, as the row that TorchServe would give its handler."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_plus, unquote_to_bytes

from jitney.bodies import multipart
from jitney.formats.torchserve.signature import Payload

_FORM = "application/x-www-form-urlencoded"


def read(payload: Payload, decodes: bool) -> tuple[dict[str, Any], dict[str, str]]:
    """The fields' values, and their media types."""
    headers, body, plain, _ = payload
    row: dict[str, Any] = {name: bytearray(data) for name, data in plain.items()} if plain else {}
    types = dict.fromkeys(row, "")
    if body is not None:
        for name, (content_type, data) in _parts(headers.get(b"content-type", b"").decode("latin-1"), body).items():
            types[name] = media_type = content_type.partition(";")[0].strip()
            row[name] = _decoded(media_type, data) if decodes else bytearray(data)
    return row, types


def _parts(content_type: str, body: bytes | memoryview) -> dict[str, tuple[str, Any]]:
    lowered = content_type.lower()
    if lowered.startswith("multipart/form-data"):
        return multipart.split(content_type, body)
    if lowered.startswith(_FORM):
        pairs = (pair.split(b"=", 1) for pair in bytes(body).split(b"&") if b"=" in pair)
        return {
            unquote_plus(name.decode(errors="replace")): ("", unquote_to_bytes(value.replace(b"+", b" ")))
            for name, value in pairs
        }
    return {"body": (content_type, body)}


def _decoded(media_type: str, data: bytes | memoryview) -> Any:
    """What does not decode is left for the handler to judge."""
    with suppress(ValueError, RecursionError):
        if media_type == "application/json":
            return json.loads(str(data, "utf-8"))  # Not orjson, which refuses NaN and rounds long integers.
        if media_type.startswith("text"):
            return str(data, "utf-8")
    return bytearray(data)
