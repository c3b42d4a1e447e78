"""Take secrets out of what a library or a server has said, before it reaches a log or a resource's status."""

import os
import re

from jitney_spec.uri import shown

_SECRET_VARIABLE = re.compile(r"(^|_)(KEY|SECRET|TOKEN|PASSWORD|SAS|CONNECTION_STRING)$")
_SHORTEST_SECRET = 8


def redact(text: str) -> str:
    text = re.sub(r"https?://[^\s\"'<>)]+", lambda url: shown(url[0]), text)
    # pip, for one, names a path and its query without the host.
    text = re.sub(r"\?[\w.-]+=[^\s\"'<>)]*", "", text)
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name) and len(secret := value.strip()) >= _SHORTEST_SECRET:
            text = text.replace(secret, f"${name}")
    return text
