"""Streams each word of its input, and then returns a full stop. The word `fail` raises, and `tensor` returns one."""

import torch
from ts.handler_utils.utils import send_intermediate_predict_response


def handle(data, context):
    if data is None:
        return None
    [row] = data
    words = bytes(row.get("body") or row["data"]).decode().split()
    if words == ["tensor"]:
        return [torch.arange(3)]
    for word in words:
        if word == "fail":
            raise ValueError(word)
        send_intermediate_predict_response([f"{word} "], context.request_ids, "More to come", 200, context)
    return ["."]
