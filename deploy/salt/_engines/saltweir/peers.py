"""
What masters say to each other about jobs. Each has one outbox, from which the others pull what is addressed to
them. So a tunnel that is cut loses nothing, and the two tunnels of a pair of saltweirs repeat nothing.
"""

import dataclasses
import threading
import time
from collections.abc import Callable
from typing import Any

from . import shape, wire
from .feed import Feed
from .tunnel import Channel, Peer

TOPIC = "jobs/1"
EVERYONE = ""

_OUTBOX_BYTES, _ANSWER_BYTES, _NOTE_BYTES = 32 << 20, 4 << 20, 400
_LONG_POLL, _SILENCE, _FORGOTTEN = 1.0, 5.0, 600.0


@dataclasses.dataclass(frozen=True)
class Word:
    """What a master says of itself."""

    name: str = ""
    active: bool = False
    serves: bool = False
    landing: bool = False
    orchestrates: bool = False  # and so may wait for any minion's event
    reactors: str = ""  # a digest of its reactor setting; empty if it neither offers returns nor takes them on


@dataclasses.dataclass(frozen=True)
class Note:
    kind: str
    name: str = ""  # a jid, a minion or a tag
    body: bytes = b""
    until: float = 0.0  # on the clock of the master that holds the note


@dataclasses.dataclass
class _Peer:
    has: int  # how far it has read this master's outbox
    heard: float
    taken: int = -1  # how far this master has read its outbox
    tunnels: int = 0
    address: str = ""
    word: Word = Word()


class Peers:
    """A tunnel.Topic. Any thread may call it."""

    def __init__(self, jids: Callable[[], list[str]], take: Callable[[str, list[Note]], None]) -> None:
        """jids lists this master's jobs. take is given a peer's run and its notes, at least each second."""
        self._jids, self._take = jids, take
        self._outbox: Feed[tuple[str, Note]] = Feed(_OUTBOX_BYTES)
        self._word = Word()
        self._lock = threading.Lock()
        self._peers: dict[str, _Peer] = {}

    def say(self, word: Word) -> None:
        if word != self._word:
            self._word = word
            self.send(EVERYONE, Note("word"))

    def send(self, to: str, note: Note) -> None:
        if self._peers:
            self._outbox.add((to, note), _NOTE_BYTES + len(note.body))

    def words(self) -> dict[str, Word]:
        """Return what the masters that can be heard say, by their runs."""
        return {run: peer.word for run, peer in self._live().items()}

    def addresses(self) -> list[str]:
        return sorted(peer.address for peer in self._live().values())

    def _live(self) -> dict[str, _Peer]:
        now = time.monotonic()
        return {run: peer for run, peer in self._peers.copy().items() if peer.tunnels and now - peer.heard < _SILENCE}

    def _meet(self, run: str) -> _Peer:
        now = time.monotonic()
        with self._lock:
            self._peers = {run: p for run, p in self._peers.items() if p.tunnels or now - p.heard < _FORGOTTEN}
            return self._peers.setdefault(run, _Peer(self._outbox.head(), now))

    def serve(self, channel: Channel, peer: Peer) -> None:
        state, first = self._meet(peer.run), True
        while True:
            state.has = max(state.has, shape.field(channel.receive(), "after", int))
            page = self._outbox.after(state.has, _ANSWER_BYTES, 0 if first else _LONG_POLL)
            now = time.monotonic()
            notes = [
                [seq, note.kind, note.name, note.body, note.until - now]
                for seq, (to, note) in enumerate(page.items, page.seq - len(page.items) + 1)
                if to in (EVERYONE, peer.run)
            ]
            answer: wire.Message = {"seq": page.seq, "notes": notes, "missed": page.missed, **vars(self._word)}
            channel.send({**answer, "jids": self._jids() if first or page.missed else []})
            first = False

    def pull(self, channel: Channel, peer: Peer) -> None:
        state = self._meet(peer.run)
        with self._lock:
            state.tunnels, state.address = state.tunnels + 1, peer.address
        try:
            while True:
                asked = time.monotonic()
                channel.send({"after": state.taken})
                self._read(peer.run, state, channel.receive(), asked)
        finally:
            with self._lock:
                state.tunnels -= 1
            self._take(peer.run, [])

    def _read(self, run: str, state: _Peer, answer: dict[str, Any], asked: float) -> None:
        notes = [Note("earlier job", jid) for jid in shape.field(answer, "jids", [str])]
        notes += [Note("gap")] if shape.field(answer, "missed", int) else []
        word = Word(**{name: shape.field(answer, name, type(usual), usual) for name, usual in vars(Word()).items()})
        with self._lock:
            # The answer was made after the question, so however long saltweir holds it back, a note gains no time.
            for seq, kind, name, body, left in shape.field(answer, "notes", [(int, str, str, bytes, float)]):
                notes += [Note(kind, name, body, asked + left)] if seq > state.taken else []
            if (seq := shape.field(answer, "seq", int)) >= state.taken:
                state.taken, state.word, state.heard = seq, word, time.monotonic()
            self._take(run, notes)
