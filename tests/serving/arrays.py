import io

import numpy as np


def as_npy(array, **options):
    file = io.BytesIO()
    np.save(file, array, **options)
    return file.getvalue()


def npy_request(array):
    return {"content": as_npy(array), "headers": {"content-type": "application/x-npy"}}


def from_npy(reply):
    assert reply.headers["content-type"] == "application/x-npy", reply.text
    return np.load(io.BytesIO(reply.content))
