"""LitServe. It reads only JSON and forms, so a text goes as a JSON string and an image as base64."""

import base64

import orjson

from benchmarks.client import post
from benchmarks.servers.launch import Launch, Site, free_port


def envelope(media_type: str, body: bytes) -> dict[str, object]:
    if media_type == "application/json":
        return {"input": orjson.loads(body)}
    if media_type == "text/plain":
        return {"input": body.decode()}
    return {"base64": base64.b64encode(body).decode()}


def launch(site: Site) -> Launch:
    def request(body: bytes) -> bytes:
        document = orjson.dumps(envelope(site.workload.media_type, body))
        return post("/predict", {"Content-Type": "application/json"}, document)

    port = free_port()
    return Launch([site.python, "-m", "benchmarks.adapters.litserve", str(port)], port, "/health", request)
