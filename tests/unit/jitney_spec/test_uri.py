import pytest

from jitney_spec.uri import Uri


@pytest.mark.parametrize(
    ("uri", "parts"),
    [
        ("models/a%20b.py", Uri("file", "", "models/a%20b.py")),
        ("file:///models/a%20b.py", Uri("file", "", "/models/a b.py")),
        ("hf://org/name", Uri("hf", "org/name")),
        ("hf://org/name@refs/pr/1", Uri("hf", "org/name", revision="refs/pr/1")),
        ("pvc://claim", Uri("pvc", "claim")),
        ("pvc://claim//etc/passwd", Uri("pvc", "claim", "etc/passwd")),
        ("configmap://name/model.py", Uri("configmap", "name", "model.py")),
    ],
)
def test_a_uri_is_split_into_its_parts(uri, parts):
    assert Uri.parse(uri) == parts
