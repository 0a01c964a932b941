"""What this master is to the fleet, by the word of each saltweir that polls it."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

_FRESH = 5.0


class Place(NamedTuple):
    serves: bool  # minions are placed on this master
    landing: bool  # some are between masters
    servers: int = 0  # how many masters serve, of this one and those that it is linked with


class _Word(NamedTuple):
    minions: int
    active: bool
    place: Place | tuple[()]
    at: float


class Role:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.another_is_active = False  # by that master's own word
        self._clock = clock
        self._lock = threading.Lock()
        self._words: dict[object, _Word] = {}
        self._listeners: list[Callable[[], None]] = []

    def on_change(self, listener: Callable[[], None]) -> None:
        """The listener is called whenever a saltweir has spoken or left. It must not wait."""
        self._listeners.append(listener)

    def told(self, by: object, active: bool, minions: int, place: Place | None = None) -> None:
        with self._lock:
            self._words[by] = _Word(minions, active, place or (), self._clock())
        for listener in self._listeners:
            listener()

    def left(self, by: object) -> None:
        with self._lock:
            self._words.pop(by, None)
        for listener in self._listeners:
            listener()

    def active(self) -> bool | None:
        """None says that no saltweir has polled lately."""
        return word.active if (word := self._believed()) else None

    def place(self) -> Place | None:
        """None also says that this master's jobs are not to be relayed."""
        if not (believed := self._believed()) or not believed.place:
            return None
        # Two saltweirs may each have a part of the fleet, and have it on different masters.
        places = [word.place for word in self._fresh() if word.place and word.minions] or [believed.place]
        # The host that takes over from the other of a pair has no minions until they have landed.
        landing = any(word.place.landing for word in self._fresh() if word.place)
        return Place(any(place.serves for place in places), landing, max(place.servers for place in places))

    def _believed(self) -> _Word | None:
        """Of a pair, the host that has the minions is believed."""
        return max(self._fresh(), default=None)

    def _fresh(self) -> list[_Word]:
        with self._lock:
            return [word for word in self._words.values() if self._clock() - word.at < _FRESH]
