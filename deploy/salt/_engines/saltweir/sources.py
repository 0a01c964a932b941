"""How far this master is behind each of the others."""

import contextlib
import threading
import time
from collections.abc import Iterator

from . import wire

_MOST = 64
_CAUGHT_UP = 3.0


class Source:
    """Both hosts of a pair open a tunnel to one peer, so two threads may share this."""

    def __init__(self, peer: str) -> None:
        self.peer = peer
        self.problem = ""
        self._lock = threading.Lock()
        self._tunnels = 0
        self._as_of: float | None = None

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        with self._lock:
            self._tunnels += 1
        try:
            yield
        finally:
            with self._lock:
                self._tunnels -= 1

    def has_all_as_of(self, moment: float) -> None:
        with self._lock:
            self._as_of, self.problem = max(moment, self._as_of or moment), ""

    def status(self) -> wire.Message:
        behind = None if self._as_of is None else time.monotonic() - self._as_of
        return {"peer": self.peer, "behind": behind, "connected": self._tunnels > 0, "problem": self.problem}


class Sources:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_peer: dict[str, Source] = {}

    def get(self, peer: str) -> Source:
        """Masters come and go with DNS. The one that has been named least lately makes room."""
        with self._lock:
            source = self._by_peer[peer] = self._by_peer.pop(peer, Source(peer))
            if len(self._by_peer) > _MOST:
                del self._by_peer[min(self._by_peer, key=lambda name: self._by_peer[name].status()["connected"])]
            return source

    def has_caught_up(self, peer: str) -> bool:
        behind = self.get(peer).status()["behind"]
        return behind is not None and behind < _CAUGHT_UP

    def status(self) -> list[wire.Message]:
        with self._lock:
            return [source.status() for source in self._by_peer.values()]
