"""Whether this master is the active one, by the word of each saltweir that polls it."""

import threading
import time
from collections.abc import Callable

_FRESH = 5.0


class Role:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._words: dict[object, tuple[int, bool, float]] = {}

    def told(self, by: object, active: bool, minions: int) -> None:
        with self._lock:
            self._words[by] = minions, active, self._clock()

    def left(self, by: object) -> None:
        with self._lock:
            self._words.pop(by, None)

    def active(self) -> bool | None:
        """Of a pair, the host that has the minions is believed. None says that no saltweir has polled lately."""
        with self._lock:
            fresh = [word for word in self._words.values() if self._clock() - word[2] < _FRESH]
        return max(fresh)[1] if fresh else None
