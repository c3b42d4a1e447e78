"""s3:// on SeaweedFS, az:// on Azurite, and gs:// on the part of its API that SeaweedFS shares."""

import os
import sys
from base64 import b64encode
from datetime import timedelta

import obstore
import pytest

from jitney.errors import StartupError
from jitney.sources.jobs import Obtain
from jitney.sources.obtain import obtain
from tests.serving.server import MODELS
from tests.serving.sources.site import sha256
from tests.serving.sources.storage import ACCOUNT, ACCOUNT_KEY, KEY_ID, SECRET

WEIGHTS = os.urandom(3 * 2**20)


@pytest.fixture(params=["s3", "az", "gs"])
def bucket(request):
    return request.getfixturevalue(request.param)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_file_keeps_its_name_and_is_fetched_again_only_when_it_changes(bucket, get, capfd):
    uri = bucket.put("v1/my model.pt2", WEIGHTS)
    path = get(uri).path
    assert (path.name, path.read_bytes()) == ("my model.pt2", WEIGHTS)
    assert f"Downloaded {uri}: 3.1 MB" in capfd.readouterr().err
    assert get(uri).path == path
    assert capfd.readouterr().err == ""

    bucket.put("v1/my model.pt2", WEIGHTS[::-1])
    assert get(uri).path.read_bytes() == WEIGHTS[::-1]
    assert path.read_bytes() == WEIGHTS, "a server that still runs the old version keeps it"


def test_a_folder_comes_whole_and_then_only_what_has_changed(bucket, get, capfd):
    files = {"model.py": b"old", "pkg/__init__.py": b"", "pkg/é + 100%.bin": WEIGHTS, "old.txt": b"x"}
    for name, content in files.items():
        bucket.put(f"m/{name}", content)
    bucket.put("m2/other.txt", b"a neighbour")
    assert contents(get(f"{bucket.uri}/m").path) == files

    bucket.put("m/model.py", b"newer")
    bucket.client.delete("m/old.txt")
    del files["old.txt"]
    assert contents(get(f"{bucket.uri}/m/").path) == files | {"model.py": b"newer"}
    assert "/m/: 5 B in" in capfd.readouterr().err


def test_a_missing_object_is_named(bucket, refusal):
    bucket.put("model.onnx", b"x")
    uri = f"{bucket.uri}/regional/model.onnx"
    assert refusal(uri) == f"cannot download {uri}: there is no such object or folder. Check the path."


def test_a_missing_container_is_named(az, refusal):
    assert "there is no such bucket or container" in refusal("az://nowhere/model.onnx")


@pytest.mark.parametrize(
    ("scheme", "variable", "wrong", "message"),
    [
        ("s3", "AWS_SECRET_ACCESS_KEY", "the-wrong-secret", "access is denied (SignatureDoesNotMatch)"),
        ("s3", "AWS_ACCESS_KEY_ID", "the-wrong-key-id", "access is denied (InvalidAccessKeyId)"),
        ("az", "AZURE_STORAGE_ACCOUNT_KEY", b64encode(b"the wrong key").decode(), "access is denied"),
        ("az", "AZURE_STORAGE_ACCOUNT_KEY", "not base64!", "the key is incomplete or malformed"),
    ],
)
def test_a_wrong_key_is_blamed_and_not_shown(request, refusal, monkeypatch, capfd, scheme, variable, wrong, message):
    uri = request.getfixturevalue(scheme).put("model.onnx", b"x")
    monkeypatch.setenv(variable, wrong)
    said = refusal(uri)
    assert message in said
    assert variable in said
    assert wrong not in said + capfd.readouterr().err


def test_a_key_may_end_in_a_newline(s3, get, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", f"{KEY_ID}\n")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{SECRET}\n")
    s3.put("a", b"x")
    assert contents(get(s3.uri).path) == {"a": b"x"}


def test_azure_takes_a_connection_string_and_needs_an_account(az, get, refusal, monkeypatch):
    uri = az.put("a", b"x")
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_NAME")
    assert "Set AZURE_STORAGE_ACCOUNT_NAME" in refusal(uri)
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY")
    text = f"DefaultEndpointsProtocol=http;AccountName={ACCOUNT};AccountKey={ACCOUNT_KEY};BlobEndpoint={az.endpoint};"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", text)
    assert get(uri).path.read_bytes() == b"x"


def test_azure_takes_a_shared_access_signature(az, get, monkeypatch):
    uri = az.put("a", b"x")
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY")
    signed = obstore.sign(az.client, "GET", "a", timedelta(minutes=5))
    monkeypatch.setenv("AZURE_STORAGE_SAS_TOKEN", signed.partition("?")[2])
    assert get(uri).path.read_bytes() == b"x"


def test_sha256_is_checked_and_is_refused_for_a_folder(s3, get, refusal):
    uri = s3.put("m/weights.bin", WEIGHTS)
    assert f"its sha256 is {sha256(WEIGHTS)}, but" in refusal(uri, sha256=sha256(b""))
    assert get(uri, sha256=sha256(WEIGHTS)).path.read_bytes() == WEIGHTS
    assert "it is a folder, and model.sha256 is of one file" in refusal(f"{s3.uri}/m", sha256=sha256(WEIGHTS))


def test_a_signed_url_works_and_its_query_is_never_shown(s3, get, refusal, capfd):
    s3.put("model.onnx", WEIGHTS)
    url = obstore.sign(s3.client, "GET", "model.onnx", timedelta(minutes=5))
    assert get(url).path.read_bytes() == WEIGHTS
    said = refusal(url.replace("model.onnx", "other.onnx")) + capfd.readouterr().err
    assert "access is denied (403)" in said
    assert "X-Amz" not in said


def test_a_model_and_its_artifact_are_served_from_two_clouds(s3, az, serve):
    code = b"""
class Model:
    def __init__(self, context):
        self.greeting = context.artifacts["greeting"].read_text()

    def predict(self, batch):
        return [[self.greeting, *item] for item in batch]
"""
    s3.put("m/model.py", code)
    artifacts = {"greeting": {"uri": az.put("greeting.txt", b"hello"), "sha256": sha256(b"hello")}}
    server = serve(f"{s3.uri}/m", model={"artifacts": artifacts, "secretRef": {"name": "keys"}}).ready()
    assert server.post(["you"]).json() == ["hello", "you"]
    assert "Ignoring what matters only in a cluster: model.secretRef." in server.log


def test_a_wrong_key_stops_the_server_with_the_code_that_status_reads(s3, serve):
    server = serve(s3.put("m.py", (MODELS / "mirror.py").read_bytes()), env={"AWS_SECRET_ACCESS_KEY": "wrong"})
    assert f"cannot download {s3.uri}/m.py: access is denied" in server.failure()
    assert "Traceback" not in server.log


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("obstore")]:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, "jitney.sources.buckets", raising=False)
    monkeypatch.delattr("jitney.sources.buckets", raising=False)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    with pytest.raises(StartupError, match="from the storage extra: pip install obstore"):
        obtain(Obtain("model", "s3://bucket/model.onnx"))
