"""Real clients, through the activator, to real servers that stand where the pod would."""

import asyncio
import socket
from contextlib import asynccontextmanager

import aiohttp
import grpc
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from grpc_health.v1 import health_pb2, health_pb2_grpc

from jitney_operator.activator import server
from jitney_operator.activator.caller import Link
from jitney_operator.activator.server import Activator
from jitney_operator.kinds import Key
from jitney_operator.manifests.activator_slice import PORTS, Berth
from jitney_spec import Duration, pod

KEY = Key("team", "model")
HOST = "127.0.0.1"
LARGE = bytes(range(256)) * 8192


class Sleeper:
    def __init__(self):
        self.activator = Activator(HOST, self.reach)
        self.is_ready = asyncio.Event()
        self.ports, self.heard, self.wakes = {}, [], 0
        with socket.create_server((HOST, 0)) as trial:
            self.port = trial.getsockname()[1]
        self.url = f"http://{HOST}:{self.port}"

    async def reach(self, key, port):
        assert key == KEY
        self.wakes += 1
        await self.is_ready.wait()
        return Link(*await asyncio.open_connection(HOST, self.ports[port]))

    async def holds(self, count):
        while self.activator.waiting()[KEY] != count:
            await asyncio.sleep(0.005)

    async def echo_http(self, request):
        return web.Response(body=await request.content.read(), headers={"was": request.headers["connection"]})

    async def echo_grpc(self, messages, context):
        async for message in messages:
            self.heard.append(message)
            yield dict(context.invocation_metadata())["tag"].encode() + message

    def call(self, message, **options):
        return self.channel.unary_unary("/echo/Echo")(message, metadata=[("tag", "the same tag:")], **options)


@asynccontextmanager
async def asleep(wake_timeout="1m"):
    model = Sleeper()
    handler = grpc.method_handlers_generic_handler(
        "echo", {"Echo": grpc.stream_stream_rpc_method_handler(model.echo_grpc)}
    )
    grpc_server = grpc.aio.server(handlers=[handler])
    model.ports[pod.GRPC_PORT] = grpc_server.add_insecure_port(f"{HOST}:0")
    await grpc_server.start()
    berth = Berth(KEY, model.port, Duration(wake_timeout))
    await model.activator.open(berth)
    # A client that pings often, and gives up on a server that does not answer.
    options = [("grpc.enable_http_proxy", 0), ("grpc.keepalive_time_ms", 100)]
    try:
        async with (
            asyncio.timeout(60),
            RawTestServer(model.echo_http) as http_server,
            aiohttp.ClientSession(model.url) as model.session,
            grpc.aio.insecure_channel(f"{HOST}:{model.port}", options) as model.channel,
        ):
            model.ports[pod.HTTP_PORT] = http_server.port
            yield model
    finally:
        model.activator.close(berth)
        await grpc_server.stop(0)


def with_sleeper(wake_timeout="1m"):
    def decorate(scenario):
        async def run():
            async with asleep(wake_timeout) as model:
                await scenario(model)

        def test():
            asyncio.run(run())

        return test

    return decorate


@with_sleeper()
async def test_http_requests_of_any_size_are_held_and_then_leave_the_activator(model):
    async def post(body):
        async with model.session.post("/predictions/model", data=body, headers={"Connection": "keep-alive"}) as answer:
            return await answer.read(), answer.headers["was"]

    posts = asyncio.gather(post(b"small"), post(LARGE[:900_000]))
    await model.holds(2)
    model.is_ready.set()
    assert await posts == [(b"small", "close"), (LARGE[:900_000], "close")]
    await model.activator.drain()


@with_sleeper()
async def test_grpc_calls_of_any_size_are_held_and_the_next_makes_a_new_connection(model):
    calls = asyncio.gather(model.call(b"small"), model.call(LARGE))
    await model.holds(2)
    model.is_ready.set()
    assert await calls == [b"the same tag:small", b"the same tag:" + LARGE]
    assert await model.call(b"next") == b"the same tag:next"
    assert model.wakes == 2


@with_sleeper()
async def test_a_grpc_stream_carries_on_after_the_wake(model):
    stream = model.channel.stream_stream("/echo/Echo")(metadata=[("tag", ">")])
    await stream.write(b"before")
    await model.holds(1)
    model.is_ready.set()
    assert await stream.read() == b">before"
    await stream.write(b"after")
    assert await stream.read() == b">after"
    await stream.done_writing()
    assert await stream.code() == grpc.StatusCode.OK


@with_sleeper()
async def test_health_and_metrics_wake_nothing_and_the_connection_can_still_be_used(model):
    for path in ("/ping", "/metrics?x=1", "/v2/health/live", "/v2/health/ready", "/v2/models/model/ready"):
        async with model.session.get(path) as answer:
            assert answer.status == 200
    health = health_pb2_grpc.HealthStub(model.channel)
    for _ in range(3):
        answer = await health.Check(health_pb2.HealthCheckRequest(), metadata=[("tag", "the same tag:")])
        assert answer.status == health_pb2.HealthCheckResponse.SERVING
    assert model.wakes == 0

    model.is_ready.set()
    assert await model.call(b"now") == b"the same tag:now"


@with_sleeper("50ms")
async def test_past_the_wake_timeout_the_caller_is_told_why_and_its_request_never_runs(model):
    async with model.session.post("/v2/models/model/infer", data=LARGE[:500_000]) as answer:
        assert (answer.status, answer.headers["retry-after"]) == (503, "1")
        assert "wakeTimeout, 50ms" in (await answer.json())["error"]
    with pytest.raises(grpc.aio.AioRpcError, match="wakeTimeout, 50ms") as refusal:
        await model.call(b"late")
    assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE

    await model.activator.open(Berth(KEY, model.port, Duration("1m")))
    model.is_ready.set()
    assert await model.call(b"in time", wait_for_ready=True) == b"the same tag:in time"
    assert model.heard == [b"in time"]


@with_sleeper()
async def test_a_caller_that_gives_up_is_no_longer_held(model):
    calls = [asyncio.ensure_future(model.session.post("/predictions/model")), model.call(b"gone")]
    await model.holds(2)
    for call in calls:
        call.cancel()
    await model.holds(0)


@with_sleeper()
async def test_past_the_limit_a_caller_is_refused_at_once(model):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(server, "MAX_CONNECTIONS_PER_MODEL", 1)
        first = asyncio.ensure_future(model.session.post("/predictions/model"))
        await model.holds(1)
        async with model.session.post("/predictions/model") as answer:
            assert (answer.status, (await answer.json())["code"]) == (503, 503)
        with pytest.raises(grpc.aio.AioRpcError, match="Too many requests"):
            await model.call(b"one more")
    model.is_ready.set()
    assert (await first).status == 200


@with_sleeper()
async def test_what_is_neither_protocol_wakes_nothing(model):
    for junk in (b"\x16\x03\x01 hello\r\n\r\n", b"GET /" + b"a" * 100_000):
        reader, writer = await asyncio.open_connection(HOST, model.port)
        writer.write(junk)
        assert (await reader.read()).startswith(b"HTTP/1.1 400")
        writer.close()
    assert model.wakes == 0


def test_each_model_is_promised_a_port_of_its_own_and_keeps_it():
    activator = Activator(HOST, None)
    keys = [Key("team", f"model-{number}") for number in range(400)]
    ports = [activator.port_for(key) for key in keys]
    assert len(set(ports) & set(PORTS)) == len(keys)
    assert [activator.port_for(key) for key in keys] == ports
