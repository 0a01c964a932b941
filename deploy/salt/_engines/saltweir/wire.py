"""Messages on a connection: JSON with saltweir and the runner, and sealed msgpack with another master."""

import json
import ssl
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import msgpack

from . import shape

Message = dict[str, Any]
T = TypeVar("T")

MAX_JSON = 16 << 20
MAX_SEALED = 256 << 20
_CHUNK = 1 << 18


class Stream(Protocol):
    def recv(self, size: int, /) -> bytes: ...
    def sendall(self, data: bytes, /) -> None: ...


def send_json(stream: Stream, message: Message) -> None:
    _send(stream, json.dumps(message).encode())


def receive_json(stream: Stream) -> Message:
    return _receive(stream, MAX_JSON, json.loads)


class Sealed:
    """A TLS session inside another connection. Whoever relays it can only cut it."""

    def __init__(self, outer: Stream, context: ssl.SSLContext, server_name: str | None = None) -> None:
        self._outer = outer
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._session = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        self._pump(self._session.do_handshake)

    def send(self, message: Message) -> None:
        _send(self, msgpack.packb(message))

    def receive(self) -> Message:
        return _receive(self, MAX_SEALED, msgpack.unpackb)

    def recv(self, size: int) -> bytes:
        return self._pump(lambda: self._session.read(size))

    def sendall(self, data: bytes) -> None:
        for start in range(0, len(data), _CHUNK):
            self._session.write(data[start : start + _CHUNK])
            self._flush()

    def _pump(self, step: Callable[[], T]) -> T:
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                pass
            finally:
                self._flush()  # After a failure this is the alert, which tells the peer why.
            self._incoming.write(_some(self._outer, _CHUNK))

    def _flush(self) -> None:
        if self._outgoing.pending:
            self._outer.sendall(self._outgoing.read())


def _send(stream: Stream, body: bytes) -> None:
    stream.sendall(len(body).to_bytes(4, "big") + body)


def _receive(stream: Stream, limit: int, decode: Callable[[bytes], Any]) -> Message:
    size = int.from_bytes(_exactly(stream, 4), "big")
    if size > limit:
        raise shape.Malformed(f"a message of {size} bytes is over the limit of {limit}")
    body = _exactly(stream, size)
    try:
        message: Message = shape.checked(decode(body), dict, "a message")
    except (ValueError, RecursionError):
        raise shape.Malformed("a message is malformed") from None
    return message


def _exactly(stream: Stream, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        data += _some(stream, min(size - len(data), _CHUNK))
    return bytes(data)


def _some(stream: Stream, size: int) -> bytes:
    if data := stream.recv(size):
        return data
    raise ConnectionResetError("the connection was closed")
