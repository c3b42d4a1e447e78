"""`jitney serve --reload` and `--debug`."""

import os
import pty
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from threading import Thread

import httpx
import psutil
import pytest

from tests.serving.server import JITNEY, PATIENCE_S, eventually, write_resource

GREETER = """
import words

class Model:
    def __init__(self, context):
        self.name = context.parameters["name"]

    def predict(self, batch):
        return [f"{words.GREETING} {self.name}." for _ in batch]
"""
PAUSING = """
class Model:
    def predict(self, batch):
        factor = 2
        if batch == [21]:
            breakpoint()
        return [item * factor // bool(item) for item in batch]
"""


def test_reload_follows_the_code_its_imports_and_the_yaml_and_outlives_a_broken_edit(launch, tmp_path):
    def save(name, text):
        """As an editor does."""
        (tmp_path / "swap").write_text(text)
        (tmp_path / "swap").replace(tmp_path / name)

    def answers(text):
        def matches():
            reply = server.post("x")
            assert reply.status_code == 200, reply.text
            return reply.text == text

        return eventually(matches)

    save("greeter.py", GREETER)
    save("words.py", "GREETING = 'Hello'")
    server = launch(write_resource(tmp_path, "greeter.py", model={"parameters": {"name": "you"}}), "--reload").ready()
    server.wait_for_log("Watching for edits")
    assert answers("Hello you.")

    save("words.py", "GREETING = 'Howdy'")
    assert answers("Howdy you.")

    save("greeter.py", "class Model(:")
    server.wait_for_log("SyntaxError")
    assert answers("Howdy you.")

    (tmp_path / "moved").mkdir()
    save("moved/model.py", GREETER.replace("{self.name}.", "{self.name}!"))
    save("moved/words.py", "GREETING = 'Hi'")
    write_resource(tmp_path, "moved", model={"parameters": {"name": "all"}})
    assert answers("Hi all!")

    eventually(lambda: server.log.count("Watching for edits") == 2)
    save("moved/words.py", "GREETING = 'Yo'")
    assert answers("Yo all!")
    eventually(lambda: len(server.workers) == 1)


class Terminal:
    """`jitney serve` as a person at a keyboard has it."""

    def __init__(self, folder, *arguments):
        self._keyboard, theirs = pty.openpty()
        self.screen = ""
        command = ["setsid", "--ctty", JITNEY, "serve", "--port", "0", *arguments]
        self.process = subprocess.Popen(command, cwd=folder, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        Thread(target=self._read, daemon=True).start()

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def shows(self, pattern):
        eventually(lambda: re.search(pattern, self.screen) or self.process.poll() is not None, PATIENCE_S)
        found = re.search(pattern, self.screen)
        assert found, self.screen
        return found[found.lastindex or 0]

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _read(self):
        with suppress(OSError), os.fdopen(self._keyboard, "rb", buffering=0) as screen:
            while chunk := screen.read(4096):
                self.screen += chunk.decode(errors="replace")


@pytest.fixture
def threads():
    with ThreadPoolExecutor() as pool:
        yield pool


def test_debug_lets_a_breakpoint_hold_one_worker_past_every_timeout(threads, started, tmp_path):
    (tmp_path / "model.py").write_text(PAUSING)
    resource = write_resource(tmp_path, "model.py", runtime={"workers": 3}, batching={"timeout": "100ms"})
    terminal = started(Terminal(tmp_path, resource, "--debug"))
    url = terminal.shows(r"Ready: POST to (\S+)\s")
    assert len(psutil.Process(terminal.process.pid).children()) == 1

    def send(item):
        return threads.submit(httpx.post, url, json=item, timeout=PATIENCE_S, trust_env=False)

    paused = send(21)
    terminal.shows(r"\(Pdb\)")
    mates = [send(0), send(1)]
    vitals = url.replace("predictions/m", "vitals")
    eventually(lambda: httpx.get(vitals, trust_env=False).json()["models"][0]["waiting"] == 2)
    assert not wait([paused, *mates], timeout=0.5).done
    terminal.type("factor = 100\ncontinue\n")

    assert paused.result().json() == 2100
    assert [mate.result().status_code for mate in mates] == [500, 500]  # A retry would have saved the second.
    terminal.type("\x03")
    assert terminal.process.wait(PATIENCE_S) == 0
