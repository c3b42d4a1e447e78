import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jitney.bodies import npy
from jitney.bodies.decode import decode, size
from jitney.errors import ServingError

VALID = {
    npy.MEDIA_TYPE: bytes(npy.dump(np.ones((2, 3), np.float32))),
    "application/json": b'{"a": [1, 2.5, "text"]}',
    "text/plain; charset=utf-8": "héllo".encode(),
    "multipart/form-data; boundary=b": b'--b\r\ncontent-disposition: form-data; name="a"\r\n\r\nx\r\n--b--\r\n',
}


@given(st.sampled_from(list(VALID)), st.integers(0, 80), st.integers(0, 5), st.binary(max_size=5), st.booleans())
def test_a_damaged_body_decodes_or_is_bad_input(content_type, start, length, damage, typed):
    data = bytearray(VALID[content_type])
    data[start : start + length] = damage
    body, status = (content_type if typed else "", bytes(data)), 400
    try:
        assert size(body) > 0
        decode(body)
    except ServingError as error:
        status = error.status
    assert status == 400


def test_size_is_a_tensors_shape_or_else_the_bodys_length():
    assert size((npy.MEDIA_TYPE, VALID[npy.MEDIA_TYPE])) == 6
    assert size(("text/plain", b"four")) == 4


def test_an_array_is_a_view_of_a_writable_body():
    body = bytearray(VALID[npy.MEDIA_TYPE])
    decode((npy.MEDIA_TYPE, memoryview(body)))[0, 0] = 7
    assert np.load(io.BytesIO(body))[0, 0] == 7
