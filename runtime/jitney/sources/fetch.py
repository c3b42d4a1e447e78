"""Turn a `model.uri` into a path on this machine."""

import asyncio
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from jitney.errors import StartupError
from jitney_spec import pod
from jitney_spec.resource import Model
from jitney_spec.uri import Uri


@dataclass(frozen=True)
class Files:
    path: Path
    artifacts: Mapping[str, Path]
    python: str


async def fetch(model: Model, base: Path, *, in_cluster: bool) -> Files:
    """A relative path starts at `base`."""
    return Files(await _fetch(model.uri, base, in_cluster), {}, sys.executable)


async def _fetch(uri: str, base: Path, in_cluster: bool) -> Path:
    source = Uri.parse(uri)
    if source.scheme == "hf":
        return await _download(uri)
    if source.scheme == "file":
        path = base / Path(source.path).expanduser()
    elif in_cluster:
        path = Path(pod.MODEL_MOUNT, source.path)
    else:
        raise StartupError(f"{uri} can be read only in a cluster; here, set model.uri to a local copy's path.")

    # Links are kept: a ConfigMap's keys and a hub cache's files are links, and their names tell their format.
    path = Path(os.path.normpath(path.absolute()))
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise StartupError(f"model.uri is {uri}, but {path} does not exist. {_look_around(path)}") from None
    except OSError as error:
        raise StartupError(f"model.uri is {uri}, but {path} cannot be read ({error.strerror}).") from None
    if not os.access(path, os.R_OK):
        raise StartupError(f"model.uri is {uri}, but user {os.getuid()} may not read {path}; change its permissions.")
    return path


def _look_around(missing: Path) -> str:
    folder = next(parent for parent in missing.parents if parent.is_dir())
    names = sorted(entry.name for entry in folder.glob("*") if not entry.name.startswith("."))
    listing = ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")
    return f"{folder} holds {listing or 'nothing'}; correct the path."


async def _download(uri: str) -> Path:
    """In a process of its own, which keeps the hub's client out of the front's memory and can be stopped at once."""
    command = (sys.executable, "-P", "-m", "jitney.sources.hub", uri)
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE, start_new_session=True)
    try:
        output = (await process.communicate())[0].decode().strip()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise StartupError(f"cannot download {uri}: {output or f'the download ended with code {process.returncode}.'}")
    return Path(output.splitlines()[-1])
