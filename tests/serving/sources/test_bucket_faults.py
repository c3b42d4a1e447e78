"""What a real object store will not do on demand, played by a web server."""

import os

import pytest

WEIGHTS = os.urandom(3 * 2**20)
DATED = {"Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}


@pytest.fixture(autouse=True)
def keys(site, monkeypatch, cache):
    site.answer = lambda request: request.file(DATED)
    monkeypatch.setenv("AWS_ENDPOINT_URL", site.url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test-key-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
    monkeypatch.setenv("GOOGLE_BASE_URL", site.url)
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "google-token")


def listing(sizes):
    entries = "".join(
        f"<Contents><Key>{key}</Key><Size>{size}</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
        for key, size in sizes.items()
    )
    return lambda request: request.reply(200, f"<ListBucketResult>{entries}</ListBucketResult>".encode())


def test_a_busy_store_is_asked_again_and_a_broken_download_goes_on(site, get):
    site.put("bucket/m.bin", WEIGHTS)
    site.script = [lambda request: request.reply(503), site.answer, lambda request: request.file(DATED, stop_at=2**21)]
    assert get("s3://bucket/m.bin").path.read_bytes() == WEIGHTS
    assert not site.requests[-1][2]["Range"].startswith("bytes=0-")


@pytest.mark.parametrize("key", ["m/../../../../escaped", "m//escaped"])
def test_a_key_cannot_lead_out_of_its_folder(site, refusal, tmp_path, key):
    site.script = [listing({key: 0})]
    assert "Rename that object" in refusal("s3://bucket/m/")
    assert not list(tmp_path.rglob("escaped"))


def test_the_marker_of_a_folder_is_no_file(site, get):
    site.put("bucket/m/sub/a", b"x")
    site.script = [listing({"m/": 0, "m/sub/": 0, "m/sub/a": 1})]
    assert (get("s3://bucket/m/").path / "sub/a").read_bytes() == b"x"


def test_a_folder_too_large_for_the_disk_is_not_begun(site, refusal):
    site.script = [listing({"m/a": 1, "m/b": 10**17})]
    assert "the disk is too full" in refusal("s3://bucket/m/")
    assert len(site.requests) == 1


def test_a_bucket_in_another_region_says_so(site, refusal):
    site.answer = lambda request: request.reply(301)
    assert "Set AWS_REGION" in refusal("s3://bucket/m.bin")


def test_a_refusal_that_quotes_the_request_is_not_repeated(site, refusal, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "session-secret")
    body = b"<Error><Code>ExpiredToken</Code><Token-0>session-secret</Token-0></Error>"
    site.answer = lambda request: request.reply(400, body)
    said = refusal("s3://bucket/m.bin")
    assert "access is denied (ExpiredToken)" in said
    assert "session-secret" not in said


def test_google_is_sent_its_token_and_a_refusal_names_googles_variables(site, refusal):
    site.answer = lambda request: request.reply(401)
    assert "access is denied (401). Check GOOGLE_APPLICATION_CREDENTIALS" in refusal("gs://bucket/m.bin")
    assert site.requests[0][2]["Authorization"] == "Bearer google-token"
