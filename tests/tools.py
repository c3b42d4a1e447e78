"""Programs that tests run and that pip cannot install. Each is installed on first use, inside the environment."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HOME = Path(sys.prefix, "tools")
_INSTALL = {
    "micromamba": ("create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"),
    "npm": ("install", "--global", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--prefix"),
}
_PACKAGES = {
    "azurite-blob": ("npm", "azurite@3.35.0"),
    "grpcurl": ("micromamba", "grpcurl=1.9.3"),
    "weed": ("micromamba", "seaweedfs=4.18"),
}


def tool(name: str) -> Path:
    """Without its installer the test is skipped, except in CI, where it fails."""
    installer, package = _PACKAGES[name]
    prefix = HOME / package.replace("=", "-").replace("@", "-")
    HOME.mkdir(exist_ok=True)
    with (HOME / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".installed").exists():
            _install(installer, package, prefix)
            (prefix / ".installed").touch()
    return prefix / "bin" / name


def _install(installer, package, prefix):
    if not shutil.which(installer):
        message = f"Left out: the tests that need {package}. Install {installer}, and they will fetch it."
        if os.environ.get("CI") == "true":
            pytest.fail(message, pytrace=False)
        pytest.skip(message)
    shutil.rmtree(prefix, ignore_errors=True)
    done = subprocess.run([installer, *_INSTALL[installer], prefix, package], capture_output=True, text=True)
    if done.returncode:
        pytest.fail(f"{installer} could not install {package}:\n{done.stdout}{done.stderr}", pytrace=False)
