"""Keeps each kind's knowledge of this master current: at once where there is a hint, and by sweeps otherwise."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .feed import Feed
from .kind import Kind
from .problems import Problems

Change = tuple[str, str, Any]  # a kind, and a header

_MOST_HINTS = 100_000
# Hints that come within this time are looked at together.
_GATHER = 0.1
# So long, Salt may take to store what it has fired an event for. After that it is left to a sweep.
_PATIENCE = 10.0
# Each step of a sweep is followed by a rest of this many times the CPU that it took: 1% of a core for five kinds.
_REST = 500
_REST_WHEN_STIRRED = 20
_BETWEEN_SWEEPS, _LONGEST_REST = 2.0, 300.0
_STEP, _TICK = 0.002, 0.5


class Mirror:
    def __init__(self, kinds: dict[str, Kind], changes: Feed[Change], problems: Problems) -> None:
        """Keys must be the first kind, since only accepted minions have data."""
        self.kinds, self.changes, self.problems = kinds, changes, problems
        self.ready = threading.Event()  # every kind has been swept once
        self._hinted = threading.Condition()
        self._hints: dict[str, dict[str, float]] = {name: {} for name in kinds}
        self._fresh_since: float | None = None  # of the oldest hint that has had no look
        self._looking_since: float | None = None
        self._due = dict.fromkeys(kinds, 0.0)  # when each kind's sweep takes its next step
        self._hurried = set(kinds)  # those whose sweep is to end without a rest
        self._sweeps: dict[str, Iterator[None]] = {}

    def hint(self, kind: str, names: Iterable[str]) -> None:
        if kind not in self.kinds:
            return
        now = time.monotonic()
        with self._hinted:
            hints = self._hints[kind]
            hints.update(dict.fromkeys(names, now))
            if len(hints) > _MOST_HINTS:
                hints.clear()
                self._hurried.add(kind)
            if hints and self._fresh_since is None:
                self._fresh_since = now
                self._hinted.notify()

    def backlog(self) -> float:
        """Return the age of the oldest change that may not be in the feed yet."""
        with self._hinted:
            since = self._looking_since or self._fresh_since
        return time.monotonic() - since if since else 0.0

    def follow_hints(self) -> None:
        self.ready.wait()
        while True:
            with self._hinted:
                self._hinted.wait_for(lambda: any(self._hints.values()))
            time.sleep(_GATHER)
            with self._hinted:
                taken, self._hints = self._hints, {name: {} for name in self.kinds}
                self._looking_since, self._fresh_since = self._fresh_since, None
            for name, hints in taken.items():
                if hints:
                    with self.problems.watch(f"keep track of {name}"):
                        self._again(name, hints, self.kinds[name].look(hints))
            self._looking_since = None

    def _again(self, kind: str, hints: dict[str, float], names: list[str]) -> None:
        now = time.monotonic()
        with self._hinted:
            for name in names:
                if now - (first := hints.get(name, now)) < _PATIENCE:
                    self._hints[kind].setdefault(name, first)

    def sweep(self, stirred: Callable[[], object]) -> None:
        """stirred returns something that changes when keys may have."""
        for name in self.kinds:
            while not self._step(name):
                time.sleep(_BETWEEN_SWEEPS)
        self.ready.set()
        keys_were, keys_rested = None, 0.0
        while True:
            time.sleep(_TICK)
            if time.monotonic() >= keys_rested and (keys_are := stirred()) != keys_were:
                began = time.thread_time()
                self._hurried.add("keys")
                self._step("keys")
                keys_were, keys_rested = keys_are, time.monotonic() + (time.thread_time() - began) * _REST_WHEN_STIRRED
            for name in self.kinds:
                if time.monotonic() >= self._due[name] or name in self._hurried:
                    self._step(name)

    def _step(self, name: str) -> bool:
        """Go on with a kind's sweep for a moment, and return whether it has ended well."""
        kind, began, ended = self.kinds[name], time.thread_time(), False
        hurried, sweep = name in self._hurried, self._sweeps.pop(name, None)
        with self.problems.watch(f"go through the {name}"):
            for _ in (sweep := kind.sweep() if hurried or sweep is None else sweep):
                if not hurried and time.thread_time() - began >= _STEP:
                    self._sweeps[name] = sweep
                    break
                time.sleep(0)  # Python's locks are not fair.
            else:
                ended = True
            self.hint(name, kind.look([]))
        if ended or self.ready.is_set():
            self._hurried.discard(name)
        # Salt lists all keys in one call, so their next sweep will cost as much at once. Any other goes by steps.
        rest = 0 if hurried and name != "keys" else min((time.thread_time() - began) * _REST, _LONGEST_REST)
        self._due[name] = time.monotonic() + max(rest, 0 if name in self._sweeps else _BETWEEN_SWEEPS)
        return ended
