"""`model.uri`: which forms are valid, and their parts."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from jitney_spec.schema import Rule

_OBJECT_NAME = "[a-z0-9]([-a-z0-9.]*[a-z0-9])?"
_HUB_NAME = "[A-Za-z0-9_][-A-Za-z0-9_.]*"
# For each scheme: what may follow it, and how to say so.
_FORMS = {
    "file": ("/.*", "file:///absolute/path"),
    "hf": (f"{_HUB_NAME}(/{_HUB_NAME})?(@[^@ ]+)?", "hf://org/name or hf://org/name@revision"),
    "pvc": (f"{_OBJECT_NAME}(/.*)?", "pvc://claim/path"),
    "configmap": (f"{_OBJECT_NAME}(/[-A-Za-z0-9_.]+)?", "configmap://name or configmap://name/key"),
}


def _form(scheme: str, pattern: str, example: str) -> Rule:
    prefix = f"{scheme}://"
    return Rule(
        f"must look like {example}",
        f"!self.startsWith('{prefix}') || self.matches(r'^{prefix}{pattern}$')",
        lambda uri: not uri.startswith(prefix) or re.fullmatch(prefix + pattern, uri),
    )


URI_RULES = (
    Rule(
        "must be a path, or start with " + ", ".join(f"{scheme}://" for scheme in _FORMS),
        f"!self.contains('://') || self.matches('^({'|'.join(_FORMS)})://')",
        lambda uri: "://" not in uri or uri.partition("://")[0] in _FORMS,
    ),
    *(_form(scheme, *form) for scheme, form in _FORMS.items()),
    Rule(
        "must stay inside the claim: remove the .. from its path",
        "!self.startsWith('pvc://') || !(self + '/').contains('/../')",
        lambda uri: not uri.startswith("pvc://") or "/../" not in uri + "/",
    ),
)


@dataclass(frozen=True)
class Uri:
    scheme: str
    """`file` for a plain path too."""
    name: str
    """The repository, claim or ConfigMap."""
    path: str = ""
    revision: str | None = None

    @classmethod
    def parse(cls, uri: str) -> "Uri":
        """Split a URI that has passed `URI_RULES`."""
        scheme, found, rest = uri.partition("://")
        if not found:
            return cls("file", "", uri)
        if scheme == "file":
            return cls("file", "", unquote(rest))
        if scheme == "hf":
            name, _, revision = rest.partition("@")
            return cls("hf", name, revision=revision or None)
        name, _, path = rest.partition("/")
        return cls(scheme, name, path.lstrip("/"))
