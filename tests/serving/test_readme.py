"""The README's commands, as written but for the port. tests/cluster/test_manual.py runs those for a cluster."""

import json
import os
import re
import shlex
import subprocess

import psutil
import pytest

from tests.manual import README, ROOT, blocks, commands
from tests.serving.server import JITNEY

ENVIRONMENT = {"PATH": f"{JITNEY.parent}{os.pathsep}{os.environ['PATH']}", "no_proxy": "*"}


def run(command, server):
    command = command.replace("localhost:8080", server.url.removeprefix("http://"))
    done = subprocess.run(command, shell=True, cwd=server.folder, env=os.environ | ENVIRONMENT, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.decode()


def test_the_first_two_commands_give_the_answer_that_is_shown(launch):
    serve, ask = commands("jitney")
    # The harness adds `serve --port 0`, which this hands on as make's ARGS.
    server = launch(program=["sh", "-c", f'cd {ROOT} && exec {serve} ARGS="$1 $2"']).ready()
    try:
        answer, (shown,) = json.loads(run(ask, server)), map(json.loads, blocks(README, "json"))
    finally:
        for process in psutil.Process(server.process.pid).children(recursive=True):
            process.kill()
    assert [label["label"] for label in answer] == [label["label"] for label in shown]
    assert [label["score"] for label in answer] == pytest.approx([label["score"] for label in shown], abs=1e-5)
    assert blocks(README, "yaml")[0] == (ROOT / "examples/sentiment.yaml").read_text()


def test_a_model_of_ones_own_is_served_explained_and_checked(launch, tmp_path):
    (tmp_path / re.search("Save this as `(.+?)`", README.read_text())[1]).write_text(blocks(README, "python")[0])
    serve, *others = commands("Your own model")
    server = launch(*shlex.split(serve.removeprefix("jitney serve"))).ready()
    answer, explanation, *_ = [run(command, server) for command in others]
    assert answer == "HELLO"
    assert "idle" in explanation.lower()
