"""The link's port, and the socket by which runners reach the engine."""

import base64
import contextlib
import dataclasses
import logging
import os
import socket
import ssl
import threading
from collections.abc import Callable

from . import shape, tls, wire
from .control import Polls, State
from .tunnel import Peer, Refusal, Topic, Tunnels, meet

log = logging.getLogger(__name__)

VERSION = 1
_MOST_CONNECTIONS = 300
# So a stranger who never finishes a handshake cannot take the room that saltweir needs.
_MOST_HANDSHAKES_OF_AN_ADDRESS = 16
_HANDSHAKE, _SILENCE = 10.0, 30.0
# A master may take long to store what it was sent, and asks for nothing meanwhile.
_TUNNEL_SILENCE = 120.0
# How a handshake fails, at either end, when the other has another secret.
_OTHER_SECRET = ("TLSV1_UNRECOGNIZED_NAME", "CALLBACK_FAILED")


@dataclasses.dataclass(frozen=True)
class LinkPort:
    key_file: str
    seal: Callable[[], list[bytes]]
    hello: wire.Message
    state: State
    tunnels: Tunnels
    judge_kept: Callable[[bytes], wire.Message]
    vouch: Callable[[wire.Message], wire.Message]
    topics: dict[str, Topic]  # each name ends in a version, since masters are upgraded at different times
    _handshaking: list[str] = dataclasses.field(default_factory=list)  # an address for each connection

    def handle(self, plain: socket.socket) -> None:
        with self._admit(plain) as connection:
            connection.settimeout(_SILENCE)
            try:
                self._converse(connection)
            except shape.Malformed as error:
                wire.send_json(connection, {"error": str(error)})

    def _admit(self, plain: socket.socket) -> socket.socket:
        self._handshaking.append(address := plain.getpeername()[0])
        try:
            if self._handshaking.count(address) > _MOST_HANDSHAKES_OF_AN_ADDRESS:
                raise ConnectionRefusedError(f"{address} has too many handshakes under way")
            plain.settimeout(_HANDSHAKE)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            keys: list[bytes] = []
            with self.state.mirror.problems.watch("read saltweir:link_key_file"):
                keys = tls.read_keys(self.key_file)
            return tls.server(keys, tls.LINK).wrap_socket(plain, server_side=True)
        finally:
            self._handshaking.remove(address)

    def _converse(self, connection: socket.socket) -> None:
        question = wire.receive_json(connection)
        shape.field(question, "type", ("hello",).__contains__)
        if VERSION not in shape.field(question, "versions", [int]):
            raise shape.Malformed(f"this engine speaks only version {VERSION}; upgrade saltext-saltweir or saltweir")
        wire.send_json(connection, {"version": VERSION, "topics": list(self.topics), **self.hello})
        with contextlib.closing(Polls(self.state)) as polls:
            while True:
                question = wire.receive_json(connection)
                match question.get("type"):
                    case "poll":
                        wire.send_json(connection, polls.answer(question))
                    case "kept":
                        wire.send_json(connection, self.judge_kept(_bytes(question, "envelope")))
                    case "vouch":
                        wire.send_json(connection, self.vouch(question))
                    case "pull" | "serve" if "topic" in question:
                        topic = shape.field(question, "topic", list(self.topics).__contains__)
                        return self._talk(connection, topic, question["type"], shape.field(question, "peer", str)[:100])
                    case "pull" | "serve":
                        return self._tunnel(connection, question["type"], shape.field(question, "peer", str)[:100])
                    case _:
                        raise shape.Malformed("the question is unknown")

    def _tunnel(self, connection: socket.socket, end: str, peer: str) -> None:
        source = self.state.sources.get(peer)
        try:
            channel = self._open(connection, end)
            if end == "serve":
                self.tunnels.serve(channel)
            self.tunnels.pull(channel, source)
        except (ConnectionError, TimeoutError, ssl.SSLError):
            raise  # The tunnel was cut, and saltweir opens another.
        except Exception as error:
            # Only the end that pulls can see when a problem is over.
            if end == "pull" or not isinstance(error, Refusal):
                problem = str(error)[:300] or type(error).__name__
                if problem != source.problem:
                    log.warning("The saltweir engine cannot mirror %r: %s", peer, problem)
                source.problem = problem

    def _talk(self, connection: socket.socket, topic: str, end: str, address: str) -> None:
        try:
            channel = self._open(connection, end)
        except (Refusal, ValueError):
            return  # The mirror's tunnel fails in the same way, and reports it.
        peer = Peer(address, meet(channel, topic, end, self.state.run))
        (self.topics[topic].serve if end == "serve" else self.topics[topic].pull)(channel, peer)

    def _open(self, connection: socket.socket, end: str) -> wire.Sealed:
        wire.send_json(connection, {})
        connection.settimeout(_TUNNEL_SILENCE)
        secrets = self.seal()
        if end == "serve":
            return self._sealed(lambda: wire.Sealed(connection, tls.server(secrets, tls.SEAL)))
        context, name = tls.client(secrets[0], tls.SEAL), tls.server_name(secrets[0], tls.SEAL)
        return self._sealed(lambda: wire.Sealed(connection, context, name))

    @staticmethod
    def _sealed(handshake: Callable[[], wire.Sealed]) -> wire.Sealed:
        try:
            return handshake()
        except ssl.SSLError as error:
            if error.reason not in _OTHER_SECRET:
                raise
            raise Refusal(
                "the two masters do not have the same private key; give them one, or give both the same "
                "saltweir:seal_key_file, made with `saltweir link-key` and kept from saltweir's host"
            ) from None


def _bytes(question: wire.Message, name: str) -> bytes:
    try:
        return base64.b64decode(shape.field(question, name, str), validate=True)
    except ValueError:
        raise shape.Malformed(f"{name} is malformed") from None


@dataclasses.dataclass(frozen=True)
class RunnerSocket:
    state: State
    mirrors: list[str]
    settle: Callable[[str], dict[str, str]]

    def handle(self, connection: socket.socket) -> None:
        connection.settimeout(_SILENCE)
        question, state = wire.receive_json(connection), self.state
        match question.get("type"):
            case "link":
                answer = {"active": state.role.active(), "mirrors": self.mirrors, **state.status()}
            case "disputes" | "settle" if not state.mirror.ready.wait(_SILENCE / 2):
                answer = {"error": "the engine is still reading this master's state; try again"}
            case "disputes":
                answer = {"keys": state.disputes()}
            case "settle":
                answer = {"keys": self.settle(shape.field(question, "glob", str))}
            case _:
                answer = {"error": "the engine is older than the runner; restart the master"}
        wire.send_json(connection, answer)


def listen_tcp(interface: str, port: int) -> socket.socket:
    host = interface.strip("[]")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")


def listen_unix(path: str) -> socket.socket:
    with contextlib.suppress(FileNotFoundError):
        os.remove(path)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    # Whoever can connect can settle keys. Nobody can before it listens.
    os.chmod(path, 0o600)
    listener.listen()
    return listener


def accept(listener: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    """Give each connection a thread, until the listener fails."""
    room = threading.Semaphore(_MOST_CONNECTIONS)

    def run(connection: socket.socket) -> None:
        try:
            with connection:
                handle(connection)
        except OSError as error:
            log.debug("A connection to the saltweir engine has ended: %r", error)
        except Exception:
            log.exception("The saltweir engine has failed on a connection")
        finally:
            room.release()

    with listener:
        while room.acquire():
            threading.Thread(target=run, args=(listener.accept()[0],), daemon=True).start()
