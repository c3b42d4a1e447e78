import logging
from types import SimpleNamespace

from jitney.sources import progress


def test_a_log_gets_a_line_every_ten_seconds(monkeypatch, caplog, capsys):
    clock = iter(range(100))
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with caplog.at_level(logging.INFO, "jitney"):
        download = progress.Progress("s3://b/m", 20 * 10**6)
        for _ in range(20):
            download.advance(10**6)
        download.finish()
    assert caplog.messages == [
        "Downloading s3://b/m",
        "Downloading s3://b/m: 11.0 MB of 20.0 MB (55%), 1.1 MB/s",
        "Downloaded s3://b/m: 20.0 MB in 20.0 s",
    ]
