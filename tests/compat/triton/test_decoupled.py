"""Models that give any number of responses, at any time."""

import json

import numpy as np
import pytest

from tests.compat.triton.clients import Client, Message, text
from tests.compat.triton.servers import repository_of
from tests.serving.server import events, eventually

MODELS = ("repeat", "actor")
TELL_THE_END = {"enable_empty_final_response": True}


def repeating(values, delays_ms):
    return {"VALUES": np.int32(values), "DELAYS_MS": np.uint32(delays_ms)}


def script(words):
    return {"SCRIPT": text(words)}


def said(word, *, final=False, id=""):
    return Message(id, {"SAID": [word.encode()]}, final)


def generate(server, route, words):
    return server.client.post(f"{server.url}/v2/models/actor/{route}", json={"SCRIPT": words})


def test_responses_come_from_a_thread_after_execute_has_returned(grpc):
    grpc.stream("repeat", repeating([4, 2], [20, 20]), request_id="a", **TELL_THE_END)
    assert grpc.read(3) == [
        Message("a", {"INDEX": [0], "VALUE": [4]}, False),
        Message("a", {"INDEX": [1], "VALUE": [2]}, False),
        Message("a", {}, True),
    ]


def test_the_final_flag_alone_sends_nothing_unless_it_is_asked_for(grpc):
    grpc.stream("repeat", repeating([], []), request_id="silent")
    grpc.stream("repeat", repeating([], []), request_id="told", **TELL_THE_END)
    grpc.client.stop_stream()
    assert (grpc.read(), grpc.messages.empty()) == ([Message("told", {}, True)], True)


def test_a_response_may_carry_the_final_flag_and_nothing_may_follow(server, grpc):
    grpc.stream("actor", script("say:a last:b misuse:refused"), **TELL_THE_END)
    grpc.client.stop_stream()
    assert (grpc.read(2), grpc.messages.empty()) == ([said("a"), said("b", final=True)], True)
    eventually((server.folder / "refused").exists)


def test_requests_interleave_on_one_stream_and_across_models(server, grpc):
    grpc.stream("actor", script("say:first await:cue last:third"), request_id="slow")
    assert grpc.read() == [said("first", id="slow")]
    grpc.stream("repeat", repeating([9], [0]), request_id="other")
    assert grpc.read()[0].id == "other"
    grpc.stream("actor", script("last:second touch:cue"), request_id="quick")
    assert grpc.read(2) == [said("second", id="quick", final=True), said("third", id="slow", final=True)]


def test_the_stream_and_the_request_outlive_an_error(grpc):
    grpc.stream("actor", script("error:stumbled last:on"))
    error, after = grpc.read(2)
    assert (error.message(), after) == ("stumbled", said("on", final=True))
    grpc.stream("repeat", repeating([1], []))
    assert grpc.read()[0].message() == "give one delay for each value"
    grpc.stream("absent", script(""))
    assert "absent" in grpc.read()[0].message()
    grpc.stream("actor", script("last:still"))
    assert grpc.read() == [said("still", final=True)]


def test_a_caller_may_have_the_first_error_end_the_stream(grpc):
    grpc.messages = grpc.open_stream(headers={"triton_grpc_error": "true"})
    grpc.stream("actor", script("fatal:gone"))
    [error] = grpc.read()
    assert (error.status(), error.message()) == ("StatusCode.NOT_FOUND", "gone")


def test_cancelling_reaches_the_model(server, grpc):
    grpc.stream("actor", script("say:ready await:never touch:released end"))
    assert grpc.read() == [said("ready")]
    grpc.client.stop_stream(cancel_requests=True)
    eventually((server.folder / "released").exists)


def test_a_call_with_one_answer_is_refused(client):
    assert client.refusal("actor", script("last:a"))[0] in ("501", "UNIMPLEMENTED")


def test_generate_stream_sends_an_event_for_each_response(server):
    reply = generate(server, "generate_stream", "say:a error:oops say:b end")
    stamp = {"model_name": "actor", "model_version": "1"}
    assert list(map(json.loads, events(reply))) == [{**stamp, "SAID": "a"}, {"error": "oops"}, {**stamp, "SAID": "b"}]
    nothing = generate(server, "generate_stream", "end")
    assert (nothing.status_code, nothing.text) == (200, "")
    failed = generate(server, "generate_stream", "fatal:no")
    assert (failed.status_code, json.loads(failed.text.removeprefix("data: "))) == (400, {"error": "no"})


@pytest.mark.parametrize("words", ["end", "say:a last:b"])
def test_generate_needs_exactly_one_response(server, words):
    assert generate(server, "generate", "say:only end").json()["SAID"] == "only"
    reply = generate(server, "generate", words)
    assert (reply.status_code, list(reply.json())) == (server.pick(triton=200, jitney=400), ["error"])


def test_a_stop_lets_responses_finish_and_then_finalizes(kind, started, tmp_path):
    server = started(kind(tmp_path, repository_of(tmp_path, "repeat"))).ready()
    server.client.close()  # Triton would wait for this connection.
    with Client(server, "grpc") as client:
        client.stream("repeat", repeating([1, 2], [0, 500]))
        client.read()
        server.process.terminate()
        assert client.read()[0].outputs["VALUE"] == [2]
    assert server.process.wait(120) == 0
    assert "repeat has finalized" in server.log
