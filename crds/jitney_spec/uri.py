"""`model.uri` and an artifact's: which forms are valid, and their parts."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from jitney_spec.schema import Rule

_OBJECT_NAME = "[a-z0-9]([-a-z0-9.]*[a-z0-9])?"
_HUB_NAME = "[A-Za-z0-9_][-A-Za-z0-9_.]*"
_URL = "[^/?# ]+([/?#].*)?"
_BUCKET = "[A-Za-z0-9][-A-Za-z0-9_.]*(/[^?]*)?"
# For each scheme: what may follow it, and how to say so.
_FORMS = {
    "file": ("/.*", "file:///absolute/path"),
    "hf": (f"{_HUB_NAME}(/{_HUB_NAME})?(@[^@ ]+)?", "hf://org/name or hf://org/name@revision"),
    "http": (_URL, "http://host/path"),
    "https": (_URL, "https://host/path"),
    "s3": (_BUCKET, "s3://bucket/path, with keys in the environment"),
    "gs": (_BUCKET, "gs://bucket/path, with keys in the environment"),
    "az": (_BUCKET, "az://container/path, with the account and its key in the environment"),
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
NOT_A_VOLUME = Rule(
    "cannot be pvc:// or configmap://; mount the volume with pod.volumes and pod.volumeMounts, and give its path",
    "!self.startsWith('pvc://') && !self.startsWith('configmap://')",
    lambda uri: not uri.startswith(("pvc://", "configmap://")),
)

# What the URI alone shows to be a folder. Any other folder is found out, and refused, at start-up.
_FOLDER = "hf://.*|(s3|gs|az|pvc|configmap)://[^/]*|[^?#]*/"
SHA256_OF_A_FILE = Rule(
    "sha256 is of one file or archive, and uri names a folder; remove it, and pin an hf:// model with @commit",
    f"!has(self.sha256) || !self.uri.matches(r'^({_FOLDER})$')",
    lambda self: self.sha256 is None or not re.fullmatch(_FOLDER, self.uri),
)


def shown(uri: str) -> str:
    """For a log line or a message: without a URL's user, password and query, which may be what grants access."""
    scheme, found, rest = uri.partition("://")
    if not found or scheme in ("file", "hf"):
        return uri
    return f"{scheme}://{re.sub('^[^/]*@', '', rest.partition('?')[0])}"


@dataclass(frozen=True)
class Uri:
    scheme: str
    """`file` for a plain path too."""
    name: str
    """The repository, host, bucket, claim or ConfigMap."""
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
        if scheme in ("http", "https"):
            name, _, path = shown(uri).partition("://")[2].partition("#")[0].partition("/")
            return cls(scheme, name, unquote(path))
        name, _, path = rest.partition("/")
        return cls(scheme, name, path.lstrip("/"))
