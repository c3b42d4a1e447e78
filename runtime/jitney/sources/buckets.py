"""A file or a folder in an object store, or a folder on a WebDAV server."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import HTTPStore

from jitney.errors import StartupError
from jitney.sources.download import ABOUT_CERTIFICATES, CHANGED, CHUNK_BYTES, Remote
from jitney.sources.retry import Transient, may_pass, retrying
from jitney.sources.stores import Store, connect

if TYPE_CHECKING:
    from obstore import GetResult, ObjectMeta

_MISSING = "there is no such object or folder. Check the path."


def find(uri: str) -> Remote | dict[str, Remote]:
    store = connect(uri)
    # A key may be allowed to read an object and not to list, or the reverse. Some stores show a folder as empty.
    head = retrying(lambda: _head(store)) if store.key and not uri.endswith("/") else None
    if head and head["size"]:
        return _remote(store, head)
    if files := retrying(lambda: _list(store)):
        return files
    if head:
        return _remote(store, head)
    raise StartupError(_MISSING)


def _head(store: Store) -> "ObjectMeta | None":
    with suppress(StartupError), _explained(store):
        return store.client.head(store.key)
    return None


def _list(store: Store) -> dict[str, Remote]:
    with _explained(store):
        found = {PurePosixPath(meta["path"]): meta for meta in store.client.list(store.key or None).collect()}
    # A console's "create folder" leaves an empty object with the folder's name.
    folders = {PurePosixPath(store.key), *(parent for path in found for parent in path.parents)}
    if both := [path for path, meta in found.items() if path in folders and meta["size"]]:
        raise StartupError(f"{both[0]} is both an object and a folder. Rename one of them.")
    files = {path: meta for path, meta in found.items() if path not in folders}
    return {str(path.relative_to(store.key)): _remote(store, meta) for path, meta in files.items()}


def _remote(store: Store, meta: "ObjectMeta") -> Remote:
    tags = set()

    def read(offset: int) -> tuple[int, Iterable[bytes]]:
        if offset == meta["size"]:
            return offset, ()
        with _explained(store):
            result = store.client.get(meta["path"], options={"range": {"offset": offset}} if offset else None)
        tags.add(result.meta["e_tag"])
        if len(tags) > 1 or result.meta["size"] != meta["size"]:
            raise StartupError(CHANGED)
        return offset, _chunks(store, result)

    version = f"{meta['e_tag']} {meta['last_modified']}"
    return Remote(f"{store.address} {meta['path']}", PurePosixPath(meta["path"]).name, meta["size"], version, read)


def _chunks(store: Store, result: "GetResult") -> Iterator[bytes]:
    with _explained(store):
        yield from result.stream(CHUNK_BYTES)


@contextmanager
def _explained(store: Store) -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError, ValueError) as error:
        raise _explain(error, store) from None


def _explain(error: Exception, store: Store) -> Exception:
    """Of a reply's body only the code is repeated: the rest may quote the request, with its token."""
    text = str(error)
    status = int(found[1]) if (found := re.search(r"status code: (\d{3})", text)) else 0
    code = found[1] if (found := re.search(r"<Code>(\w+)</Code>", text)) else str(status or "")
    if "incorrectly configured region" in text or code in ("AuthorizationHeaderMalformed", "PermanentRedirect"):
        return StartupError("the bucket is in another region. Set AWS_REGION to it.")
    if isinstance(error, PermissionDeniedError | UnauthenticatedError) or status in (401, 403) or "Token" in code:
        return StartupError(f"access is denied ({code or 403}). {store.about_keys}")
    if "InvalidCertificate" in text:
        return StartupError(f"the server's certificate is not trusted. {ABOUT_CERTIFICATES}")
    if code in ("NoSuchBucket", "ContainerNotFound"):
        return StartupError("there is no such bucket or container. Check its name, and the endpoint.")
    if isinstance(error, FileNotFoundError) or status == 404:
        return StartupError(_MISSING)
    if "illegal path segment" in text or "empty path segment" in text or "illegal character" in text:
        return StartupError("an object's key has a part that is empty or `..`, which no file can. Rename that object.")
    if status and not may_pass(status):
        if isinstance(store.client, HTTPStore):
            return StartupError(f"the server does not list folders by WebDAV ({status}). Name a file or an archive.")
        return StartupError(f"the server answered {code}. Check the endpoint. {store.about_keys}")
    cause = f"the server answered {code}" if status else text.partition("\n")[0][:300]
    return Transient(cause, f"Check the endpoint and the network. {store.about_keys}")
