"""A `jitney` command that runs to its end."""

import json
import subprocess

from tests.serving.server import JITNEY, PATIENCE_S


def jitney(folder, *arguments):
    return subprocess.run([JITNEY, *arguments], cwd=folder, capture_output=True, text=True, timeout=PATIENCE_S)


def as_json(folder, *arguments, exits=0):
    done = jitney(folder, *arguments, "--json")
    assert done.returncode == exits, done.stdout + done.stderr
    return json.loads(done.stdout)
