"""Mirrors minions' keys: it turns changes in Salt's store into history, and history into changes."""

import collections
import dataclasses
import fnmatch
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from . import kind, shape
from .history import ACCEPTED, NO_KEY, PENDING, UNREADABLE, History, Key
from .problems import Problems
from .settings import Settings
from .table import Table

log = logging.getLogger(__name__)

# salt-key deletes one key after another. They are judged together, once none has gone for this long.
_QUIET = 0.3
_MASS_WINDOW = 60.0
# Anyone can make a key pending. Past this many ids that nobody has decided on, no further one is mirrored.
_MOST_UNDECIDED = 20_000
# No minion has this id. In the ledger it says that all the keys which the master began with are in there.
_BEGUN = "/begun"


class Store(Protocol):
    def all(self) -> dict[str, Key]: ...
    def read(self, minion: str) -> Key: ...
    def write(self, minion: str, key: Key) -> None: ...
    def ask_for_rotation(self) -> None: ...
    def revoke(self, minion: str, successor: Key) -> None:
        """Do what else salt-key does when an accepted key goes."""


class Listener(Protocol):
    def holds(self, minion: str, key: Key) -> None: ...
    def changed(self, minion: str, was: Key, now: Key, mirrored: bool) -> None: ...


@dataclasses.dataclass
class _Row:
    history: History = History()
    seen: Key = NO_KEY  # in the store, when the history last accounted for it
    writing: bool = False  # The outcome is being written, so a crash may leave that, or nothing, in the store.
    version: bytes = b""


class Keys:
    """A kind.Kind. Its first sweep must end before anything else is asked of it."""

    def __init__(
        self,
        store: Store,
        ledger: Table,
        announce: kind.Announce,
        listener: Listener,
        problems: Problems,
        own: Settings,
        cache_is_new: bool,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._store, self._ledger, self._announce, self._listener = store, ledger, announce, listener
        self._problems, self._mass_deletion, self._cache_is_new = problems, own.mass_deletion, cache_is_new
        self._mirrored, self._shares_keys, self._clock = "keys" in own.mirror, own.share_keys, clock
        self._lock = threading.Lock()
        self._started = False
        # Accepted keys that have just gone, and deleted ones that are back unasked, as the store has them now.
        self._doubtful: dict[str, Key] = {}
        self._witnessed: set[str] = set()
        self._undecided: set[str] = set()
        self._last_doubt = 0.0
        self._left: collections.deque[float] = collections.deque(maxlen=own.mass_deletion)
        self._unannounced: set[str] = set()
        self.disputes: dict[str, str] = {}
        self._rows: dict[str, _Row] = {}
        stored = ledger.take()
        self._begun = bool(stored.pop(_BEGUN, False))
        for minion, (history, seen, writing) in stored.items():
            self._remember(minion, _Row(History.load(history), Key(*seen), writing))

    def accepts(self, minion: str) -> bool:
        return self._row(minion).seen.state == ACCEPTED and minion not in self._doubtful

    def witness(self, minion: str) -> None:
        """Note that Salt has said that it accepts a key. It is called from the bus, and must not wait."""
        if minion in self._rows and not self.accepts(minion):
            self._witnessed.add(minion)

    def look(self, names: Iterable[str]) -> list[str]:
        with self._lock:
            names = [*names]
            for minion in names:
                self._notice(minion, self._read(minion))
            if self._doubtful and self._clock() - self._last_doubt >= _QUIET:
                self._judge()
            self._enforce(names)
            return [*self._doubtful][:1]

    def _read(self, minion: str) -> Key:
        with self._problems.watch(f"read the key of {minion!r}"):
            return self._store.read(minion)
        return UNREADABLE

    def sweep(self) -> Iterator[None]:
        keys = self._store.all()
        if not self._started:
            self._start(keys)
        with self._lock:
            odd = [m for m in {*keys, *self._rows} if keys.get(m, NO_KEY) != self._row(m).seen or self._row(m).writing]
        self.look(odd)
        yield

    def _start(self, keys: dict[str, Key]) -> None:
        """Account for what happened while the engine did not run."""
        with self._lock:
            emptied = not any(key.state == ACCEPTED for key in keys.values())
            for minion in {*keys, *self._rows}:
                row, now = self._row(minion), keys.get(minion, NO_KEY)
                if emptied and self._cache_is_new and now.verdict() == NO_KEY:
                    # The master has been rebuilt, and has deleted nothing.
                    self._save(minion, _Row(row.history))
                elif not self._begun and now != NO_KEY and _is_whole(now):
                    self._save(minion, _Row(row.history.found(now), now))
                self._notice(minion, now)
            self._judge(hold=emptied)
            self._ledger.put(_BEGUN, True)
            self._enforce([*self._rows])
            self._begun = self._started = True

    def _notice(self, minion: str, now: Key) -> None:
        row = self._row(minion)
        self._listener.holds(minion, now)
        if now == row.seen or not _is_whole(now) or row.writing and now in (NO_KEY, row.history.outcome()):
            self._doubtful.pop(minion, None)
        elif row is _NO_ROW and now.state == PENDING and len(self._undecided) >= _MOST_UNDECIDED:
            pass
        elif row.seen.state == ACCEPTED and now.state != ACCEPTED or self._is_back_unasked(minion, now):
            if minion not in self._doubtful:
                self._last_doubt = self._clock()
            self._doubtful[minion] = now
        else:
            self._doubtful.pop(minion, None)
            self._record(minion, now, held=False)

    def _is_back_unasked(self, minion: str, now: Key) -> bool:
        row = self._row(minion)
        return row.history.revives(now) and row.seen.pub != now.pub and minion not in self._witnessed

    def _judge(self, hold: bool = False) -> None:
        for minion in [*self._doubtful]:
            self._notice(minion, self._read(minion))
        if not self._doubtful:
            return
        gone = {minion: key for minion, key in self._doubtful.items() if key.state != ACCEPTED}
        # These are the signs that a backup has been put back, and then the keys that it lacks were not deleted.
        restored = len(gone) < len(self._doubtful) or not self._ledger.is_in_place()
        now, accepted = self._clock(), sum(row.seen.state == ACCEPTED for row in self._rows.values())
        lately = len(gone) + sum(now - then < _MASS_WINDOW for then in self._left)
        hold = hold or restored or lately > self._mass_deletion or len(gone) >= 3 and len(gone) > accepted / 2
        self._left.extend([now] * len(gone))
        for minion, key in self._doubtful.items():
            if minion in gone:
                self._record(minion, key, hold)
            else:
                self._save(minion, _Row(self._rows[minion].history.contested(key), key))
        self._doubtful = {}

    def _record(self, minion: str, now: Key, held: bool) -> None:
        row = self._row(minion)
        self._save(minion, _Row(row.history.changed(row.seen, now, held), now))
        self._listener.changed(minion, row.seen, now, mirrored=False)

    def _enforce(self, minions: Iterable[str]) -> bool:
        """Bring the store into line with the history, which reaches the disk first."""
        due = {}
        for minion in minions if self._mirrored else []:
            row = self._row(minion)
            outcome = row.history.outcome()
            if outcome is not None and (outcome != row.seen or row.writing) and minion not in self._doubtful:
                due[minion] = outcome
                self._save(minion, _Row(row.history, row.seen, writing=True))
        self._commit()
        failures: list[str] = []
        for minion, outcome in due.items():
            row = self._rows[minion]
            with self._problems.watch(f"write the key of {minion!r}", failures):
                self._store.write(minion, outcome)
                log.info("The key of %r is now %s, as on another master", minion, outcome.state or "deleted")
                if row.seen.state == ACCEPTED and outcome != row.seen:
                    self._store.revoke(minion, outcome)
                self._save(minion, _Row(row.history, outcome))
                self._listener.holds(minion, outcome)
                self._listener.changed(minion, row.seen, outcome, mirrored=True)
        self._commit()
        return not failures

    def settle(self, glob: str) -> dict[str, str]:
        """Decide the disputed keys that match as this master holds them, and return how that is."""
        with self._lock:
            settled = {}
            for minion in fnmatch.filter(sorted(self.disputes), glob):
                if _is_whole(now := self._read(minion)):
                    self._doubtful.pop(minion, None)
                    self._save(minion, _Row(self._rows[minion].history.decided(now), now))
                    settled[minion] = now.state or "deleted"
            self._commit()
            return settled

    def digests(self) -> dict[str, bytes]:
        # An outcome that could not be written must show as a difference, or this master would pass for caught up.
        return kind.bucket_digests((name, (version, self._row(name).writing)) for name, version in self._headers())

    def headers(self, buckets: list[str]) -> list[kind.Header]:
        return kind.in_buckets(self._headers(), buckets)

    def _headers(self) -> list[kind.Header]:
        with self._lock:
            return [(minion, row.version) for minion, row in self._rows.items()]

    def wanted(self, headers: list[kind.Header]) -> list[str]:
        shape.checked(headers, [(shape.is_minion_id, bytes)], "a list of keys")
        return [minion for minion, version in headers if (row := self._row(minion)).version != version or row.writing]

    def read(self, name: str) -> Any:
        with self._lock:
            return self._rows[name].history.dump() if name in self._rows else None

    def apply(self, items: list[tuple[str, Any]]) -> bool:
        shape.checked(items, [(shape.is_minion_id, object)], "a list of keys")
        histories = {minion: History.load(value) for minion, value in items}
        with self._lock:
            # A change that was made here, and not yet noticed, was made in ignorance of these.
            for minion in histories:
                self._notice(minion, self._read(minion))
            if self._doubtful.keys() & histories:
                self._judge()
            for minion, history in histories.items():
                row = self._row(minion)
                # A minion that came and went on another master knows the shared key, though this one never accepted it.
                if self._shares_keys and row.seen.state != ACCEPTED and row.history.has_missed(history):
                    self._store.ask_for_rotation()
                self._save(minion, _Row(row.history.merge(history), row.seen, row.writing))
            return self._enforce(histories)

    def _row(self, minion: str) -> _Row:
        return self._rows.get(minion, _NO_ROW)

    def _save(self, minion: str, row: _Row) -> None:
        before = self._row(minion).version
        self._remember(minion, row)
        self._ledger.put(minion, [row.history.dump(), row.seen, row.writing])
        if row.version != before:
            self._unannounced.add(minion)

    def _remember(self, minion: str, row: _Row) -> None:
        row.version = kind.digest(repr(row.history.dump()).encode())
        self._rows[minion] = row
        self._witnessed.discard(minion)
        (self._undecided.discard if row.history.verdicts.choices else self._undecided.add)(minion)
        if cause := row.history.dispute():
            self.disputes[minion] = cause
        else:
            self.disputes.pop(minion, None)

    def _commit(self) -> None:
        self._ledger.commit()
        while self._unannounced:
            minion = self._unannounced.pop()
            self._announce(minion, self._rows[minion].version)


_NO_ROW = _Row()


def _is_whole(key: Key) -> bool:
    """Before 3008, Salt writes a key's file in place. A file that was cut short must not replace a good one."""
    return key == NO_KEY or key.pub.endswith("KEY-----") and "-----END" in key.pub and len(key.pub) <= 1 << 14
