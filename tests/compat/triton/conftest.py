"""Every case that takes `server` runs against jitney, and with JITNEY_COMPARE=1 against the real Triton too."""

import os

import pytest

from tests.compat.triton.clients import Client
from tests.compat.triton.servers import Jitney, Triton, repository_of

KINDS = [Jitney, Triton] if os.environ.get("JITNEY_COMPARE") == "1" else [Jitney]


@pytest.fixture(scope="session", params=KINDS, ids=lambda kind: kind.__name__.lower())
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def server(kind, request, tmp_path_factory):
    """It serves the models that the test's module lists in MODELS."""
    folder = tmp_path_factory.mktemp("server")
    server = kind(folder, repository_of(folder, *request.module.MODELS))
    try:
        yield server.ready()
    finally:
        server.stop()


@pytest.fixture(params=["http", "grpc"])
def client(server, request):
    with Client(server, request.param) as client:
        yield client


@pytest.fixture
def grpc(server):
    with Client(server, "grpc") as client:
        yield client
