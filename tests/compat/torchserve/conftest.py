import importlib
import sys
import zipfile
from importlib.resources import files
from types import SimpleNamespace

import grpc
import pytest
from grpc_tools import protoc

from tests.compat.torchserve.servers import IS_REAL, Server
from tests.serving.conftest import launch, serve  # noqa: F401

collect_ignore_glob = ["test_only_*"] if IS_REAL else []


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("torchserve")


@pytest.fixture(scope="module")
def store(folder):
    (folder / "store").mkdir()
    return folder / "store"


@pytest.fixture(scope="module")
def start(folder, store):
    """The module's server, not yet ready."""
    servers = []
    yield lambda *arguments, **options: servers.append(Server(folder, *arguments, **options)) or servers[-1]
    for server in servers:
        server.stop()


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """A client, generated from the .proto files in TorchServe's own jar."""
    folder = tmp_path_factory.mktemp("client")
    with zipfile.ZipFile(files("ts") / "frontend/model-server.jar") as jar:
        jar.extractall(folder, [name for name in jar.namelist() if name.endswith(".proto")])
    outputs = [f"--proto_path={folder}", f"--python_out={folder}", f"--grpc_python_out={folder}"]
    assert protoc.main(["protoc", *outputs, "inference.proto", "management.proto"]) == 0
    sys.path.append(str(folder))
    names = ("inference_pb2", "inference_pb2_grpc", "management_pb2", "management_pb2_grpc")
    modules = SimpleNamespace(**{name: importlib.import_module(name) for name in names})
    sys.path.remove(str(folder))
    return modules


@pytest.fixture
def rpc(server, generated):
    with (
        grpc.insecure_channel(f"127.0.0.1:{server.ports['grpc_inference']}") as inference,
        grpc.insecure_channel(f"127.0.0.1:{server.ports['grpc_management']}") as management,
    ):
        yield SimpleNamespace(
            inference=generated.inference_pb2_grpc.InferenceAPIsServiceStub(inference),
            management=generated.management_pb2_grpc.ManagementAPIsServiceStub(management),
            request=lambda model, data, **fields: generated.inference_pb2.PredictionsRequest(
                model_name=model, input={"data": data}, **fields
            ),
            messages=generated.management_pb2,
        )
