"""
Decides which master reacts to a return. It is the one where the job was typed, so that a job's reactors run once
for as long as that master lives, whatever becomes of the master that has the minions.

The master that gets a return offers it to that one, and reacts itself if no word comes in time that it was taken.
"""

import collections
import enum
import threading
import time
from collections.abc import Callable

from .reactor import LATE_WORD

_MOST = 200_000


class _By(enum.Enum):
    THIS = enum.auto()
    OTHER = enum.auto()
    COPY = enum.auto()  # It has come from another master, so the same return from its minion is a repeat.


class Reactions:
    """A return goes by its event's tag. Any thread may call it."""

    def __init__(self, has_taker: Callable[[str], bool], clock: Callable[[], float] = time.monotonic) -> None:
        """has_taker says whether a jid is of another master that can be heard, and that has the same reactors."""
        self._has_taker, self._clock = has_taker, clock
        self._changed = threading.Condition()
        self._returns: collections.OrderedDict[str, _By | float] = collections.OrderedDict()  # or its offer's end

    def offer(self, tag: str, until: float) -> float:
        """A return has come to this master. Return until when its job's master may take it on, or 0 for not at all."""
        with self._changed:
            if tag not in self._returns:
                self._add(tag, until if until > self._clock() and self._has_taker(tag.split("/")[2]) else _By.THIS)
            return state if isinstance(state := self._returns[tag], float) else 0.0

    def taken(self, tag: str) -> None:
        with self._changed:
            if isinstance(self._returns.get(tag), float):
                self._returns[tag] = _By.OTHER
                self._changed.notify_all()

    def reacts(self, tag: str, until: float) -> bool:
        """Return whether the reactor is to run for a return that has come to this master. It waits for an offer."""
        with self._changed:
            if until := self.offer(tag, until):
                self._changed.wait_for(lambda: self._returns.get(tag) != until, until + LATE_WORD - self._clock())
            return self._returns.get(tag) not in (_By.OTHER, _By.COPY)

    def copied(self, tag: str) -> bool:
        """Another master has had a return of this one's job. Return whether that is news to the reactor."""
        with self._changed:
            if is_new := tag not in self._returns:
                self._add(tag, _By.COPY)
            return is_new

    def _add(self, tag: str, state: _By | float) -> None:
        self._returns[tag] = state
        if len(self._returns) > _MOST:
            self._returns.popitem(last=False)
