"""What a protocol hands over beside a request's content."""

from collections.abc import Mapping
from typing import Any

from jitney.bodies.decode import Body
from jitney.telemetry.ids import ID_HEADER

Headers = Mapping[bytes, bytes]
"""By their names in lower case."""

Query = Mapping[str, str]
Parameters = Mapping[str, Any]


def body_of(headers: Headers, data: bytes | memoryview) -> Body:
    return headers.get(b"content-type", b"").decode("latin-1"), data


def id_in(headers: Headers) -> str:
    return headers.get(ID_HEADER, b"").decode(errors="replace")
