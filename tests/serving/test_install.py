"""jitney as a user installs it: outside the checkout, and with no extras."""

import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.serving.server import ROOT, write_resource


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the files as they are now, committed or not."""
    git = ("git", f"--git-dir={folder}/.git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    run("git", "init", "--quiet", folder)
    run(*git, f"--work-tree={ROOT}", "add", "--all", cwd=ROOT)
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--message", "All")
    return f"git+{folder.as_uri()}"


def needed_by(name, extras=(), seen=None):
    """The installed distributions that `name` needs, directly or not."""
    seen = {} if seen is None else seen
    for need in map(Requirement, distribution(name).requires or ()):
        applies = not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in ("", *extras))
        if applies and (key := (need.name, frozenset(need.extras))) not in seen:
            seen[key] = distribution(need.name)
            needed_by(need.name, need.extras, seen)
    return seen.values()


def install(source, venv):
    """Dependencies are linked from this environment, to spare a download of torch; pip then checks that they do."""
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    site = next(venv.glob("lib/*/site-packages"))
    entries = {Path(need.locate_file(file.parts[0])) for need in needed_by("jitney") for file in need.files}
    for entry in entries:
        if entry.name not in ("..", "__pycache__"):
            (site / entry.name).symlink_to(entry)
    run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--quiet", source)
    return venv / "bin/jitney"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_with_no_extras_serves_the_example(launch, tmp_path, source):
    jitney = install(source(tmp_path / "source"), tmp_path / "venv")
    server = launch(ROOT / "examples/sentiment.yaml", program=[jitney]).ready()
    labels = server.post(content="What a fine film").json()
    assert [label["label"] for label in labels] == ["POSITIVE", "NEGATIVE"]
    assert labels[0]["score"] > 0.99


def test_a_missing_extra_gives_its_install_command(launch, tmp_path):
    jitney = install(ROOT, tmp_path / "venv")
    file = write_resource(tmp_path, "hf://sentence-transformers/all-MiniLM-L6-v2", runtime={"engine": "onnxruntime"})
    assert "from the onnx extra: pip install" in launch(file, program=[jitney]).failure()
