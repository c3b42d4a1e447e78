"""A request's body, as the item that a model gets."""

import codecs
import math
from contextlib import suppress
from email.message import Message
from functools import lru_cache
from typing import Any

import orjson

from jitney.bodies import multipart, npy
from jitney.errors import ServingError, bad_input

Body = tuple[str, bytes | memoryview]
"""The Content-Type as it was sent, and the bytes. A plain tuple, since one is pickled for every request."""

_GZIP_MAGIC = b"\x1f\x8b\x08"
# curl -d sends the form type with whatever it is given, so that type says nothing about the body.
_UNTYPED = ("", "application/x-www-form-urlencoded")


def decode(body: Body) -> Any:
    content_type, data = body
    media_type, charset = _parse_content_type(content_type)
    if media_type == "application/json":
        return _json(data, charset)
    if media_type.startswith("text/"):
        return _text(data, charset)
    if is_npy(body):
        return npy.load(data)
    if media_type == "multipart/form-data":
        parts = {name: decode(part) for name, part in multipart.split(content_type, data).items()}
        return parts if len(parts) > 1 else parts.popitem()[1]
    if media_type in _UNTYPED:
        return _sniff(data, charset)
    return bytes(data)


def decode_by_content(body: Body, *, takes_text: bool) -> Any:
    """For a built-in format, to which opaque bytes mean nothing, and text nothing unless it `takes_text`.

    curl -F calls most files application/octet-stream, and a browser's fetch calls JSON text/plain.
    """

    def looked_into(item: Any) -> Any:
        if isinstance(item, str) and not takes_text:
            item = item.encode(errors="replace")
        if not isinstance(item, bytes):
            return item
        if item.startswith(_GZIP_MAGIC):
            raise bad_input("the body is compressed; say so with the header Content-Encoding: gzip")
        return decode(("", item))

    item = decode(body)
    if isinstance(item, dict) and _parse_content_type(body[0])[0] == "multipart/form-data":
        return {name: looked_into(part) if isinstance(part, bytes) else part for name, part in item.items()}
    return looked_into(item)


def is_npy(body: Body) -> bool:
    content_type, data = body
    media_type, _ = _parse_content_type(content_type)
    return media_type == npy.MEDIA_TYPE or (media_type in _UNTYPED and data[: len(npy.MAGIC)] == npy.MAGIC)


def size(body: Body) -> int:
    """How large the request is, as far as can be told without decoding it."""
    data = body[1]
    if data and data[0] == npy.MAGIC[0] and is_npy(body):
        return math.prod(npy.header(data)[0]) or 1
    return len(data) or 1


@lru_cache(maxsize=64)
def _parse_content_type(content_type: str) -> tuple[str, str | None]:
    message = Message()
    message["content-type"] = content_type
    try:
        return content_type.partition(";")[0].strip().lower(), message.get_content_charset()
    except (TypeError, ValueError):
        raise bad_input(
            "the Content-Type's parameters are malformed; write it as in text/plain; charset=utf-8"
        ) from None


def _text(data: bytes | memoryview, charset: str | None) -> str:
    if charset is None:
        charset = "utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8"
    try:
        return str(data, charset).removeprefix("\ufeff")
    except LookupError:
        raise bad_input(f"the charset {charset!r} is unknown; send UTF-8") from None
    except ValueError as error:
        raise bad_input(f"the body is not {charset} text ({error}); name its charset in Content-Type") from None


def _json(data: bytes | memoryview, charset: str | None) -> Any:
    if charset is None:
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError:
            pass  # It may only have a byte-order mark.
    try:
        return orjson.loads(_text(data, charset))
    except orjson.JSONDecodeError as error:
        raise bad_input(f"the body is not valid JSON ({error}); fix it, or send another Content-Type") from None


def _sniff(data: bytes | memoryview, charset: str | None) -> Any:
    try:
        text = _text(data, charset or "utf-8")
    except ServingError:
        return bytes(data)
    if text.lstrip().startswith(("{", "[")):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(text)
    return text
