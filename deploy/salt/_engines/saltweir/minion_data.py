"""Mirrors one of mine, grains and cached pillar, for the minions that this master accepts. The newest wins."""

import dataclasses
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import salt.payload

from . import kind, shape
from .problems import Problems
from .table import Table

# When it was written, and its digest. The digest of what has been flushed is empty.
Version = tuple[float, str]
_NEVER: Version = (0.0, "")
_SLICE = 20


class Store(Protocol):
    def names(self) -> list[str]: ...
    def updated(self, minion: str) -> float | None:
        """Return the second in which it was written, 0 if it is not there, or None if the driver cannot say."""

    def read(self, minion: str) -> Any: ...
    def write(self, minion: str, value: Any) -> None: ...


class Minions(Protocol):
    def accepts(self, minion: str) -> bool: ...
    def look(self, names: Iterable[str]) -> list[str]: ...


@dataclasses.dataclass
class _Row:
    version: Version = _NEVER
    incoming: Version = _NEVER  # It is being written. After a crash it must not pass for a change made here.
    read_as_of: float | None = None  # While the store gives this time, there is nothing new to read.


class MinionData:
    """A kind.Kind. Kinds that Salt stores together must be given one lock."""

    def __init__(
        self,
        name: str,
        store: Store,
        index: Table,
        minions: Minions,
        announce: kind.Announce,
        problems: Problems,
        lock: threading.Lock,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._name, self._store, self._index, self._minions = name, store, index, minions
        self._announce, self._problems, self._lock, self._clock = announce, problems, lock, clock
        self._started = False
        self._rows = {minion: _Row((a, b), (c, d)) for minion, (a, b, c, d) in index.take().items()}

    def look(self, names: Iterable[str]) -> list[str]:
        with self._lock:
            for minion in names:
                with self._problems.watch(f"read the {self._name} of {minion!r}"):
                    self._look(minion)
            self._index.commit()
        return []

    def sweep(self) -> Iterator[None]:
        with self._lock:
            known = [*self._rows]
        names = [*{*known, *filter(shape.is_minion_id, self._store.names())}]
        for start in range(0, len(names), _SLICE):
            self.look(names[start : start + _SLICE])
            yield
        self._started = True

    def _accepts(self, name: str) -> bool:
        # Salt 3008 names the pillar of a pillarenv ID:ENV.
        return self._minions.accepts(name) or self._name == "pillar" and self._minions.accepts(name.rpartition(":")[0])

    def _look(self, minion: str, afresh: bool = False) -> bytes:
        """Bring a row up to date. If afresh, return what it stands for."""
        if not self._accepts(minion):
            self._drop(minion)
            return b""
        row, now = self._rows.get(minion, _Row()), self._clock()
        updated = self._store.updated(minion)
        if updated is not None and updated == row.read_as_of and not afresh:
            return b""
        value = None if updated == 0 else self._store.read(minion)
        body = b"" if value is None else bytes(salt.payload.dumps(value, use_bin_type=True))
        digest = _digest(body)
        if digest != row.version[1]:
            if row.incoming != _NEVER and digest == row.incoming[1]:
                row = self._save(minion, _Row(row.incoming))
            elif not body and not self._was_flushed(minion):
                self._drop(minion)
                return b""
            else:
                # Whatever the masters' clocks say, it is newer than what it has replaced.
                written = min(now, updated + 1) if updated else now
                row = self._save(minion, _Row((max(written, row.version[0] + 0.001), digest)))
        # Within the same second, it can change again and still give the same time.
        row.read_as_of = updated if updated is not None and now - updated > 2 else None
        return body

    def _was_flushed(self, minion: str) -> bool:
        """What went with the whole cache, or with the minion's key, is not flushed on the other masters."""
        self._minions.look([minion])
        if not (self._started and self._index.is_in_place() and self._accepts(minion)):
            return False
        live = {name for name, row in self._rows.items() if row.version[1]}
        lost = live.difference(self._store.names())
        if len(lost) < 3 or len(lost) <= len(live) / 2:
            return True
        for name in lost:
            self._drop(name)
        return False

    def digests(self) -> dict[str, bytes]:
        return kind.bucket_digests(self._headers())

    def headers(self, buckets: list[str]) -> list[kind.Header]:
        return kind.in_buckets(self._headers(), buckets)

    def _headers(self) -> list[kind.Header]:
        with self._lock:
            return [(minion, row.version) for minion, row in self._rows.items() if row.version != _NEVER]

    def wanted(self, headers: list[kind.Header]) -> list[str]:
        shape.checked(headers, [(shape.is_minion_id, (_is_time, str))], f"a list of {self._name}")
        return [minion for minion, (written, digest) in headers if self._wants(minion, (written, digest))]

    def _wants(self, minion: str, version: Version) -> bool:
        return version > self._rows.get(minion, _Row()).version and self._accepts(minion)

    def read(self, name: str) -> Any:
        with self._lock:
            body = self._look(shape.checked(name, shape.is_minion_id, "an id"), afresh=True)
            self._index.commit()
            return [self._rows[name].version[0], body] if name in self._rows else None

    def apply(self, items: list[tuple[str, Any]]) -> bool:
        shape.checked(items, [(shape.is_minion_id, (_is_time, bytes))], f"a list of {self._name}")
        failures: list[str] = []
        with self._lock:
            due = {}
            for minion, (written, body) in items:
                # If what is here cannot be read, the other master's copy takes its place.
                with self._problems.watch(f"read the {self._name} of {minion!r}"):
                    self._look(minion)
                if self._wants(minion, version := (written, _digest(body))):
                    due[minion] = body
                    self._save(minion, _Row(self._rows.get(minion, _Row()).version, version))
            self._index.commit()
            for minion, body in due.items():
                row = self._rows[minion]
                with self._problems.watch(f"write the {self._name} of {minion!r}", failures):
                    if row.incoming[1] != row.version[1]:
                        self._store.write(minion, salt.payload.loads(body, encoding="utf-8") if body else None)
                    self._save(minion, _Row(row.incoming))
            self._index.commit()
        return not failures

    def _save(self, minion: str, row: _Row) -> _Row:
        if row.version != self._rows.get(minion, _Row()).version:
            self._announce(minion, row.version)
        self._rows[minion] = row
        self._index.put(minion, [*row.version, *row.incoming])
        return row

    def _drop(self, minion: str) -> None:
        if self._rows.pop(minion, None):
            self._index.put(minion, None)


def _digest(body: bytes) -> str:
    return kind.digest(body).hex() if body else ""


def _is_time(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
