import errno
import shutil
import zipfile

from jitney.sources.jobs import Obtain
from jitney.sources.main import attempt


def test_a_disk_that_fills_up_midway_is_named_and_nothing_is_kept(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with zipfile.ZipFile(tmp_path / "m.zip", "w") as packed:
        packed.writestr("a", "x")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(shutil, "copyfileobj", full)
    outcome = attempt(Obtain("model", "m.zip", path=tmp_path / "m.zip"))
    assert outcome["error"].startswith(f"the disk that holds {tmp_path}/jitney is full. Free some space")
    assert [path.suffix for path in (tmp_path / "jitney/unpacked").iterdir()] == [".lock"]
