"""Install a model's requirements.txt into an environment of its own, laid over the one that jitney runs in."""

import logging
import re
import shutil
import site
import subprocess
import sys
import venv
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from jitney.errors import StartupError
from jitney.sources import cache, checksum

log = logging.getLogger(__name__)
# Every worker needs these to talk to the front, so a model may choose among the versions that jitney works with.
_SHARED = re.compile(r"(numpy|orjson|pydantic)[<>=]")
_LAST_LINES = 15


def install(file: Path) -> Path:
    ours = sorted(entry.name for folder in _our_folders() for entry in Path(folder).glob("*.dist-info"))
    environment = cache.place("environments", _inputs(file, set()), sys.executable, sys.version, ours)
    # Made in place and marked, since the scripts in an environment hold its path.
    mark = environment / "installed"
    if not mark.exists():
        with cache.locked(environment):
            if not mark.exists():
                try:
                    _build(environment, file)
                except BaseException:
                    shutil.rmtree(environment, ignore_errors=True)
                    raise
                mark.touch()
    return environment / "bin/python"


def _our_folders() -> list[str]:
    known = {*site.getsitepackages(), site.getusersitepackages()}
    return [folder for folder in sys.path if folder in known]


def _inputs(file: Path, seen: set[Path]) -> list[str]:
    """Digests of the file and of what it names nearby: other lists, wheels and source folders."""
    seen.add(file.resolve())
    digests = [checksum.of(file)]
    for word in re.sub(r"(?m)(^|\s)#.*", "", file.read_text(errors="replace")).split():
        path = file.parent / re.sub(r"^(--[a-z-]+=|file://)|\[.*", "", word)
        if "://" in word.removeprefix("file://") or len(word) > 255 or path.resolve() in seen:
            continue
        if path.is_file():
            digests += _inputs(path, seen) if path.suffix in (".txt", ".in") else [checksum.of(path)]
        elif path.is_dir():
            sources = (each for each in path.rglob("*") if each.suffix in (".py", ".toml", ".cfg", ".whl"))
            kept = (each for each in sources if each.is_file() and "build" not in each.relative_to(path).parts)
            digests += [str(path), *sorted(map(checksum.of, kept))]
    return digests


def _build(environment: Path, file: Path) -> None:
    log.info("Installing %s into %s", file, environment)
    venv.create(environment, clear=True, symlinks=True, with_pip=find_spec("pip") is None)
    # pip removes nothing outside the environment it runs in. Another version is installed here, and comes first.
    lines = [f"import site; site.addsitedir({folder!r})\n" for folder in _our_folders()]
    (next(environment.glob("lib/*/site-packages")) / "~jitney.pth").write_text("".join(lines))
    constraints = environment / "jitney-needs.txt"
    constraints.write_text("\n".join(filter(_SHARED.match, metadata.requires("jitney") or ())))

    quiet = ("--no-input", "--no-cache-dir", "--disable-pip-version-check", "--progress-bar=off")
    pip = subprocess.run(
        [environment / "bin/python", "-P", "-m", "pip", "install", *quiet, "--no-user", "-c", constraints, "-r", file],
        cwd=file.parent,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    said = [line[:200] for line in pip.stdout.splitlines() if line.strip() and "already satisfied" not in line]
    if pip.returncode:
        remedy = "Correct the file, or install the packages in an image and name it in runtime.image."
        raise StartupError("\n    ".join([f"pip failed. {remedy} It ended with:", *said[-_LAST_LINES:]]))
    log.info("%s", next((line for line in said if line.startswith("Successfully installed")), "Nothing was missing"))
