import pytest

from benchmarks.adapters.handler import DECODERS


@pytest.mark.parametrize("buffer", [bytes, bytearray])
@pytest.mark.parametrize(
    ("media_type", "item"), [("application/json", [1.5]), ("text/plain", "[1.5]"), ("image/jpeg", b"[1.5]")]
)
def test_the_model_gets_the_same_item_whichever_buffer_a_peer_uses(buffer, media_type, item):
    decoded = DECODERS[media_type](buffer(b"[1.5]"))
    assert (decoded, type(decoded)) == (item, type(item))
