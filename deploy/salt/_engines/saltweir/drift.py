"""Compares what this master serves with what each of the others does."""

import dataclasses
import threading
import time
from collections.abc import Callable

from . import kind, shape, wire

# A kind, an environment and a path; and a digest under the masters' secret, which never leaves the tunnel.
Name = tuple[str, str, str]
Listing = dict[Name, bytes]

_MOST_PEERS = 64
_MOST_LISTED = 1000


@dataclasses.dataclass
class _Peer:
    version: bytes = b""
    listing: Listing = dataclasses.field(default_factory=dict)
    differences: dict[Name, tuple[str, float]] = dataclasses.field(default_factory=dict)  # how, and since when


class Drift:
    """An empty version stands for a listing that is not known."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._own = _Peer()
        self._peers: dict[str, _Peer] = {}
        self.report: list[wire.Message] = []  # It is replaced, and never changed.

    def own(self, listing: Listing | None) -> None:
        version = b"" if listing is None else kind.digest(repr(sorted(listing.items())).encode())
        with self._lock:
            if version != self._own.version:
                self._own = _Peer(version, listing or {})
                self._compare()

    def version(self) -> bytes:
        return self._own.version

    def offer(self) -> wire.Message:
        own = self._own
        return {"version": own.version, "listing": [[*name, digest] for name, digest in own.listing.items()]}

    def version_of(self, peer: str) -> bytes | None:
        return known.version if (known := self._peers.get(peer)) else None

    def take(self, peer: str, offer: wire.Message) -> None:
        rows, version = shape.field(offer, "listing", [(str, str, str, bytes)]), shape.field(offer, "version", bytes)
        with self._lock:
            known = self._peers[peer] = self._peers.pop(peer, _Peer())
            known.version, known.listing = version, {(what, env, path): digest for what, env, path, digest in rows}
            if len(self._peers) > _MOST_PEERS:
                del self._peers[next(iter(self._peers))]
            self._compare()

    def _compare(self) -> None:
        report, ours, now = [], self._own.listing, self._clock()
        for address, peer in self._peers.items():
            if compared := bool(self._own.version and peer.version):
                before, peer.differences = peer.differences, {}
                for name in {name for name, _ in ours.items() ^ peer.listing.items()}:
                    how = "only_there" if name not in ours else "only_here" if name not in peer.listing else "differs"
                    peer.differences[name] = how, before.get(name, (how, now))[1]
            oldest = sorted(peer.differences.items(), key=lambda item: (item[1][1], item[0]))[:_MOST_LISTED]
            rows = [
                {"kind": what, "env": env[:100], "path": path[:300], "how": how, "since": since}
                for (what, env, path), (how, since) in oldest
            ]
            report.append({"peer": address, "differences": rows, "count": len(peer.differences), "compared": compared})
        self.report = report
