import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks import BenchmarkError
from benchmarks.client import body_of, closed_loop, open_loop, post

BODIES = [b"%d" % index * 40_000 for index in range(6)]  # Longer than one read.
REQUESTS = [post("/", {}, body) for body in BODIES]
SERVICE_S = 0.02


class SlowEcho(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    one_at_a_time = threading.Lock()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])) * 2
        if self.path == "/drop":
            self.close_connection = True
            return
        with self.one_at_a_time:
            time.sleep(SERVICE_S)
        self.send_response_only(200 if self.path == "/" else 503)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="module")
def port():
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowEcho, bind_and_activate=False) as server:
        server.request_queue_size = 64
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever).start()
        yield server.server_port
        server.shutdown()


def test_a_closed_loop_pairs_each_request_with_its_whole_reply_and_runs_to_the_last(port):
    timing, replies = closed_loop(port, REQUESTS, connections=4)
    assert [body_of(reply) for reply in replies] == [body * 2 for body in BODIES]
    assert timing.elapsed_s >= len(BODIES) * SERVICE_S


def test_an_open_loop_counts_latency_from_when_a_request_was_due(port):
    timing, replies = open_loop(port, REQUESTS, arrivals_s=[-10.0] * len(REQUESTS))
    assert [body_of(reply) for reply in replies] == [body * 2 for body in BODIES]
    assert min(timing.latencies_s) > 10


def test_a_refusal_is_not_an_answer(port):
    _, [reply] = closed_loop(port, [post("/busy", {}, b"full")], connections=1)
    with pytest.raises(BenchmarkError, match="503"):
        body_of(reply)


def test_a_dropped_connection_stops_the_run(port):
    with pytest.raises(BenchmarkError, match="without answering"):
        closed_loop(port, [post("/drop", {}, b"")], connections=1)
