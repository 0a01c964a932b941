"""
What two masters say to each other inside a tunnel. The one that pulls asks, and
the other answers, so neither queues anything. It first compares digests of
buckets, then follows the other's changes, and compares again now and then.
"""

import dataclasses
import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeVar

import msgpack

from . import shape, wire
from .drift import Drift
from .mirror import Mirror
from .sources import Source

T = TypeVar("T")

_VERSION = 1
_BUCKETS, _ITEMS, _CHANGES = 32, 200, 5000
_ANSWER_BYTES = 4 << 20
_LONG_POLL = 1.0
# A question costs both masters as much as several items, so a steady flow is fetched in batches this far apart.
_PACE = 0.25
# A comparison is followed by this many times the CPU that it took, before the next.
_REST, _LEAST_REST = 500, 15.0
_HEADERS = [(str, object)]


class Refusal(Exception):
    """Its text says what an operator should do."""


class Channel(Protocol):
    def send(self, message: wire.Message) -> None: ...
    def receive(self) -> wire.Message: ...


@dataclasses.dataclass(frozen=True)
class Peer:
    address: str  # by saltweir's word, so it is only for telling saltweir of it
    run: str  # by its own word; it differs at each start of its engine


class Topic(Protocol):
    """
    Something besides the mirror that masters talk about. For each ordered pair of masters that both have it, each
    saltweir keeps a tunnel of its own open. Each end has a thread, and must hear something every two minutes.
    """

    def serve(self, channel: Channel, peer: Peer) -> None: ...
    def pull(self, channel: Channel, peer: Peer) -> None: ...


def meet(channel: Channel, topic: str, end: str, run: str) -> str:
    """Return the peer's run, once it is known that saltweir has joined the right ends."""
    channel.send({"topic": topic, "end": end, "run": run})
    peer = channel.receive()
    if peer.get("topic") != topic or peer.get("end") == end or shape.field(peer, "run", str) == run:
        raise ConnectionAbortedError(f"the other end of a tunnel for {topic} does not match")
    return str(peer["run"])


class Tunnels:
    def __init__(self, run: str, kinds: Sequence[str], mirror: Mirror, drift: Drift) -> None:
        self._run, self._kinds, self._mirror, self._drift = run, list(kinds), mirror, drift

    def _greet(self, channel: Channel) -> list[str]:
        """Return the kinds that both masters mirror."""
        channel.send({"versions": [_VERSION], "run": self._run, "kinds": self._kinds})
        peer = channel.receive()
        if _VERSION not in shape.field(peer, "versions", [int]):
            raise Refusal("the two engines have no version in common; install the same saltext-saltweir on both")
        if shape.field(peer, "run", str) == self._run:
            raise Refusal("it is this same master, at another address; list each master once")
        return [name for name in self._kinds if name in shape.field(peer, "kinds", [str])]

    def serve(self, channel: Channel) -> None:
        kinds = self._greet(channel)
        while True:
            question = channel.receive()
            channel.send(self._answer(question, kinds))

    def _answer(self, question: wire.Message, kinds: list[str]) -> wire.Message:
        mirror, asked = self._mirror, shape.field(question, "ask", str)
        if asked == "head":
            return {"ready": mirror.ready.wait(_LONG_POLL), "seq": mirror.changes.head()}
        if asked == "changes":
            page = mirror.changes.after(shape.field(question, "after", int), _CHANGES, _LONG_POLL)
            return {
                "changes": [change for change in page.items if change[0] in kinds],
                "seq": page.seq,
                "missed": page.missed,
                "backlog": max(page.backlog, mirror.backlog()),
                "inventory": self._drift.version(),
            }
        if asked == "inventory":
            return self._drift.offer()
        name = shape.field(question, "kind", kinds.__contains__)
        if asked == "digests":
            return {"digests": mirror.kinds[name].digests()}
        if asked == "headers":
            return {"headers": mirror.kinds[name].headers(shape.field(question, "buckets", [str]))}
        if asked == "items":
            return self._items(name, shape.field(question, "names", [str]))
        raise shape.Malformed("the question is unknown")

    def _items(self, kind: str, names: list[str]) -> wire.Message:
        items, size, done = [], 0, 0
        failures: list[str] = []
        while done < len(names) and size < _ANSWER_BYTES:
            name, done = names[done], done + 1
            with self._mirror.problems.watch(f"send {name!r} of the {kind}", failures):
                if (value := self._mirror.kinds[kind].read(name)) is not None:
                    if (weight := len(msgpack.packb(value))) > wire.MAX_SEALED - 2 * _ANSWER_BYTES:
                        raise ValueError("it is too large")
                    items.append([name, value])
                    size += weight
        return {"items": items, "done": done, "whole": not failures}

    def pull(self, channel: Channel, source: Source) -> None:
        kinds = self._greet(channel)
        with source.connected():
            while True:
                head = _ask(channel, ask="head")
                if shape.field(head, "ready", bool) and self._mirror.ready.wait(_LONG_POLL):
                    break
            seq = shape.field(head, "seq", int)
            while True:
                whole, cost = self._compare(channel, kinds)
                seq = self._follow(channel, source, kinds, seq, whole, max(_LEAST_REST, cost * _REST))

    def _compare(self, channel: Channel, kinds: list[str]) -> tuple[bool, float]:
        """Copy what differs. Return whether all of it could be, and the CPU that this master's digests took."""
        whole, cost = True, 0.0
        for name in kinds:
            theirs = shape.field(_ask(channel, ask="digests", kind=name), "digests", {str: bytes})
            began = time.thread_time()
            ours = self._mirror.kinds[name].digests()
            cost += time.thread_time() - began
            for buckets in _batches([b for b, digest in theirs.items() if ours.get(b) != digest], _BUCKETS):
                answer = _ask(channel, ask="headers", kind=name, buckets=buckets)
                whole &= self._copy(channel, name, shape.field(answer, "headers", _HEADERS))
        return whole, cost

    def _follow(self, channel: Channel, source: Source, kinds: list[str], seq: int, whole: bool, rest: float) -> int:
        """Copy the changes after seq until it is time to compare again, and return how far that got."""
        began = time.monotonic()
        while time.monotonic() - began < (rest if whole else _LEAST_REST):
            asked, answer = time.monotonic(), _ask(channel, ask="changes", after=seq)
            as_of = time.monotonic() - shape.field(answer, "backlog", float)
            changes, seq = shape.field(answer, "changes", [(str, str, object)]), shape.field(answer, "seq", int)
            for name in kinds:
                latest = {item: version for kind, item, version in changes if kind == name}
                whole &= self._copy(channel, name, [[item, version] for item, version in latest.items()])
            if shape.field(answer, "missed", int):
                return int(shape.field(_ask(channel, ask="head"), "seq", int))
            if whole:
                source.has_all_as_of(as_of)
            if shape.field(answer, "inventory", bytes) != self._drift.version_of(source.peer):
                self._drift.take(source.peer, _ask(channel, ask="inventory"))
            if changes and len(changes) < _CHANGES:
                time.sleep(max(asked + _PACE - time.monotonic(), 0))
        return seq

    def _copy(self, channel: Channel, name: str, headers: list[Any]) -> bool:
        kind, whole = self._mirror.kinds[name], True
        names = kind.wanted(headers)
        while names:
            answer = _ask(channel, ask="items", kind=name, names=names[:_ITEMS])
            whole &= kind.apply(shape.field(answer, "items", _HEADERS)) and shape.field(answer, "whole", bool)
            del names[: shape.field(answer, "done", range(1, _ITEMS + 1).__contains__)]
        return whole


def _ask(channel: Channel, **question: Any) -> wire.Message:
    channel.send(question)
    return channel.receive()


def _batches(items: list[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(itertools.islice(rest, size)):
        yield batch
