import pytest

from jitney_spec.uri import Uri, shown


@pytest.mark.parametrize(
    ("uri", "parts"),
    [
        ("models/a%20b.py", Uri("file", "", "models/a%20b.py")),
        ("file:///models/a%20b.py", Uri("file", "", "/models/a b.py")),
        ("hf://org/name", Uri("hf", "org/name")),
        ("hf://org/name@refs/pr/1", Uri("hf", "org/name", revision="refs/pr/1")),
        ("https://me:pass@host:8443/a%20b/m.onnx?sig=a/b#top", Uri("https", "host:8443", "a b/m.onnx")),
        ("s3://bucket/a%20b/", Uri("s3", "bucket", "a%20b/")),
        ("pvc://claim", Uri("pvc", "claim")),
        ("pvc://claim//etc/passwd", Uri("pvc", "claim", "etc/passwd")),
        ("configmap://name/model.py", Uri("configmap", "name", "model.py")),
    ],
)
def test_a_uri_is_split_into_its_parts(uri, parts):
    assert Uri.parse(uri) == parts


@pytest.mark.parametrize(
    ("uri", "safe"),
    [
        ("https://me:p@ss@host/v@1/m.onnx?X-Amz-Signature=1", "https://host/v@1/m.onnx"),
        ("https://host?sig=a@b", "https://host"),
        ("hf://gpt2@main", "hf://gpt2@main"),
        ("why?.py", "why?.py"),
    ],
)
def test_a_uri_is_shown_without_what_grants_access(uri, safe):
    assert shown(uri) == safe
