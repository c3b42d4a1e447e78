"""model.installRequirements, with wheels that the tests build and no package index."""

import importlib.metadata
import logging
import subprocess
import sys
import zipfile

import pytest

MODEL = """
import greeter

class Model:
    def predict(self, batch):
        return [[greeter.VERSION] for _ in batch]
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    (tmp_path / "m").mkdir()
    (tmp_path / "m/model.py").write_text(MODEL)
    return tmp_path / "m"


def wheel(folder, name, version):
    path, about = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}/__init__.py", f"VERSION = {version!r}")
        archive.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{about}/RECORD", "")
    return path


def printed(python, code):
    return subprocess.check_output([python, "-c", code], text=True).strip()


def test_a_served_model_imports_what_its_requirements_list(folder, serve):
    wheel(folder, "greeter", "1.0")
    (folder / "requirements.txt").write_text("--find-links .\ngreeter==1.0\nnumpy  # already there\n")
    server = serve("m", model={"installRequirements": True}).ready()
    assert server.post([]).json() == ["1.0"]
    assert "Successfully installed greeter-1.0\n" in server.log


def test_the_environment_is_kept_until_a_list_changes_and_leaves_jitneys_alone(folder, get, capfd):
    ours = importlib.metadata.version("psutil")
    (folder / "requirements.txt").write_text("-r more.txt")
    (folder / "more.txt").write_text(f"./{wheel(folder, 'psutil', '0.1').name}")
    python = get("m/model.py", installRequirements=True).python
    assert printed(python, "import jitney, numpy, psutil; print(psutil.VERSION)") == "0.1"
    assert printed(sys.executable, "import psutil; print(psutil.__version__)") == ours

    capfd.readouterr()
    assert get("m/model.py", installRequirements=True).python == python
    assert capfd.readouterr().err == ""
    (folder / "more.txt").write_text(f"./{wheel(folder, 'psutil', '0.2').name}")
    assert printed(get("m", installRequirements=True).python, "import psutil; print(psutil.VERSION)") == "0.2"


def test_without_the_field_the_file_gets_one_line(folder, get, caplog):
    (folder / "requirements.txt").write_text("greeter")
    with caplog.at_level(logging.INFO, "jitney"):
        assert get("m").python == sys.executable
    assert caplog.messages == [
        f"Not installing {folder}/requirements.txt; set model.installRequirements if the model needs it."
    ]


def test_a_missing_file_is_named(folder, refusal):
    assert f"is set, but {folder}/requirements.txt does not exist" in refusal("m", installRequirements=True)


def test_a_remote_files_requirements_are_looked_for_beside_it(folder, site, get, refusal):
    url = site.put("m/model.py", MODEL.encode())
    assert f"cannot download {site.url}/m/requirements.txt: there is no" in refusal(url, installRequirements=True)
    site.put("m/requirements.txt", str(wheel(folder, "greeter", "2.0")).encode())
    assert printed(get(url, installRequirements=True).python, "import greeter; print(greeter.VERSION)") == "2.0"


def test_a_failed_install_gives_pips_words_without_secrets_and_keeps_nothing(folder, site, refusal, cache):
    (folder / "requirements.txt").write_text(f"{site.url}/greeter-1.0-py3-none-any.whl?token=secret")
    said = refusal("m", installRequirements=True)
    assert said.startswith(f"cannot install {folder}/requirements.txt: pip failed.")
    assert "404" in said
    assert "secret" not in said
    assert not any(path.is_dir() for path in (cache / "environments").iterdir())


def test_a_version_that_workers_cannot_run_with_is_refused(folder, refusal):
    (folder / "requirements.txt").write_text(f"./{wheel(folder, 'pydantic', '1.0').name}")
    assert "pydantic>=2" in refusal("m", installRequirements=True)
