"""Hold the gRPC calls of one HTTP/2 connection.

A client sends no call until a server has greeted it, and hangs up if its pings go unanswered. So the activator plays
the server, keeps the frames that it is sent, and later replays them to a pod, which carries on from there. It opens no
flow-control window, so a client can send it 64 KiB of messages at most.
"""

import asyncio
import time

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from hpack import NeverIndexedHeaderTuple
from hyperframe.frame import GoAwayFrame, PingFrame, RstStreamFrame, SettingsFrame

from jitney_operator.activator.caller import Caller, Link
from jitney_spec.pod import GRPC_PORT

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

_HEADER_BYTES = 9
_MAX_KEPT_BYTES = 128 * 1024
_IDLE_S = 30
_HANDSHAKE_S = 10
_OK, _UNIMPLEMENTED, _UNAVAILABLE = "0", "12", "14"
# A message whose first field is 1: SERVING to gRPC's health service, and true to the Open Inference Protocol.
_HEALTHY = b"\x08\x01"
_PING_ANSWER = b'{"status": "Healthy"}'
_CHECKS = {
    b"/grpc.health.v1.Health/Check": _HEALTHY,
    b"/inference.GRPCInferenceService/ServerLive": _HEALTHY,
    b"/inference.GRPCInferenceService/ServerReady": _HEALTHY,
    b"/inference.GRPCInferenceService/ModelReady": _HEALTHY,
    b"/org.pytorch.serve.grpc.inference.InferenceAPIsService/Ping": b"\n%c%b" % (len(_PING_ANSWER), _PING_ANSWER),
}
# A client that watches health takes this refusal to mean that the server is healthy.
_WATCH = b"/grpc.health.v1.Health/Watch"
# Lets every open call finish, and sends the next to a new connection, which goes straight to a pod.
_GO_AWAY = GoAwayFrame(last_stream_id=2**31 - 1).serialize()


class Conversation:
    """What has been said on the connection so far. No I/O: the time is an argument."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self.server = H2Connection(H2Configuration(client_side=False))
        self.server.initiate_connection()
        self.server.receive_data(PREFACE)
        self.is_greeted = False
        self.deadlines: dict[int, float] = {}
        """Of the calls that are held, by stream."""
        self.settings: dict[int, int] = {}
        self.kept = bytearray()
        self.unfinished = b""
        self._answered: list[int] = []

    def hear(self, data: bytes, now: float) -> None:
        self.unfinished += data
        while len(self.unfinished) >= (size := _HEADER_BYTES + int.from_bytes(self.unfinished[:3])):
            frame, self.unfinished = self.unfinished[:size], self.unfinished[size:]
            if frame[3] not in (PingFrame.type, SettingsFrame.type):  # Those have had their answer, from us.
                self.kept += frame
            for event in self.server.receive_data(frame):
                self._note(event, now)

    def expire(self, now: float) -> None:
        for stream in [stream for stream, deadline in self.deadlines.items() if deadline <= now]:
            del self.deadlines[stream]
            self._answer(stream, _UNAVAILABLE, self._caller.too_late)

    def _note(self, event: events.Event, now: float) -> None:
        match event:
            case events.SettingsAcknowledged():
                self.is_greeted = True
            case events.RemoteSettingsChanged():
                self.settings |= {int(code): each.new_value for code, each in event.changed_settings.items()}
            case events.StreamReset():
                self.deadlines.pop(event.stream_id, None)
            case events.RequestReceived():
                self._take(event.stream_id, dict(event.headers).get(b":path", b""), now)

    def _take(self, stream: int, path: bytes, now: float) -> None:
        if path in _CHECKS:
            self._answer(stream, _OK, message=_CHECKS[path])
        elif path == _WATCH:
            self._answer(stream, _UNIMPLEMENTED, "A sleeping model cannot be watched. Use Check.")
        elif not self._caller.is_admitted:
            self._answer(stream, _UNAVAILABLE, self._caller.too_many)
        else:
            self.deadlines[stream] = now + self._caller.berth.wake_timeout.seconds

    def _answer(self, stream: int, status: str, words: str = "", message: bytes | None = None) -> None:
        head = {":status": "200", "content-type": "application/grpc"}
        if message is not None:
            self._send_headers(stream, head, is_last=False)
            self.server.send_data(stream, b"\0" + len(message).to_bytes(4) + message)
            head = {}
        self._send_headers(stream, head | {"grpc-status": status, "grpc-message": words}, is_last=True)
        self._answered.append(stream)

    def _send_headers(self, stream: int, headers: dict[str, str], *, is_last: bool) -> None:
        # Never indexed, so that the client's table of headers stays as the pod will expect it: empty.
        fields = [NeverIndexedHeaderTuple(name.encode(), value.encode()) for name, value in headers.items()]
        self.server.send_headers(stream, fields, end_stream=is_last)

    def cancel_answered(self) -> None:
        """The pod must hear these calls too, since later headers refer to theirs, but it must not run them."""
        for stream in self._answered:
            self.kept += RstStreamFrame(stream, error_code=ErrorCodes.CANCEL).serialize()
        self._answered.clear()


async def attend(caller: Caller, data: bytes | None) -> None:
    """`data` is what came after the preface."""
    talk, writer = Conversation(caller), caller.link.writer
    leave_at = time.monotonic() + _IDLE_S
    reaching: asyncio.Task[Link] | None = None
    while True:
        talk.hear(data or b"", now := time.monotonic())
        talk.expire(now)
        talk.cancel_answered()
        caller.waiting = len(talk.deadlines)
        is_spent = len(talk.kept) + len(talk.unfinished) > _MAX_KEPT_BYTES or (now >= leave_at and not caller.waiting)
        if is_spent:
            talk.server.close_connection()
        writer.write(talk.server.data_to_send())
        async with asyncio.timeout(_HANDSHAKE_S):
            await writer.drain()
        if is_spent:
            return None
        if reaching is None and caller.waiting and talk.is_greeted:
            reaching = caller.reach(GRPC_PORT)
        if reaching and reaching.done():
            return await _hand_over(caller, talk, reaching.result())
        if (data := await caller.read_unless(reaching, min(talk.deadlines.values(), default=leave_at) - now)) == b"":
            return None


async def _hand_over(caller: Caller, talk: Conversation, pod: Link) -> None:
    pod.writer.write(PREFACE + SettingsFrame(settings=talk.settings).serialize())
    # The client has had one acknowledgement of its settings. It gets all else that the pod says.
    async with asyncio.timeout(_HANDSHAKE_S):
        while (frame := await _next_frame(pod)) != SettingsFrame(flags=["ACK"]).serialize():
            caller.link.writer.write(frame)
    caller.link.writer.write(_GO_AWAY)
    pod.writer.write(talk.kept + talk.unfinished)
    talk.kept.clear()
    await caller.join(pod)


async def _next_frame(pod: Link) -> bytes:
    header = await pod.reader.readexactly(_HEADER_BYTES)
    return header + await pod.reader.readexactly(int.from_bytes(header[:3]))
