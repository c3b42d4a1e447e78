"""The slow work of fetching, each piece in a process of its own.

That keeps storage clients out of the front's memory, lets it answer health checks, and can be stopped at once.
"""

import asyncio
import json
import os
import pickle
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jitney.errors import StartupError
from jitney.sources.names import is_archive
from jitney_spec.uri import shown


@dataclass(frozen=True)
class Obtain:
    """Download, check and unpack a source, as far as it needs each."""

    field: str
    uri: str
    sha256: str | None = None
    format: str | None = None
    """None for an artifact."""
    entrypoint: str | None = None
    path: Path | None = None
    """Set if it is on this machine already."""

    def unpacks(self, path: Path) -> bool:
        """A .mar is unpacked as the model, whatever its name if the format says so, and never as an artifact."""
        is_mar = self.format == "torchserve" or (self.format == "auto" and path.suffix.lower() == ".mar")
        return is_archive(path) or (is_mar and not path.is_dir())

    def __str__(self) -> str:
        return f"{'use' if self.path else 'download'} {shown(self.uri)}"


@dataclass(frozen=True)
class Install:
    """Make an interpreter that has what a requirements file lists."""

    file: Path

    def __str__(self) -> str:
        return f"install {self.file}"


async def run(job: Obtain | Install) -> Path:
    pipe = asyncio.subprocess.PIPE
    command = (sys.executable, "-P", "-m", "jitney.sources.main")
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, start_new_session=True)
    assert process.stdin
    assert process.stdout
    try:
        # Not an argument: anyone on the machine can read those, and a URL may be signed.
        process.stdin.write(pickle.dumps(job))
        outcome = json.loads(await process.stdout.read() or "{}")
        await process.wait()
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        process.stdin.close()
    if "path" not in outcome:
        cause = outcome.get("error", f"its process ended with code {process.returncode}; see the log.")
        raise StartupError(f"cannot {job}: {cause}")
    return Path(outcome["path"])
