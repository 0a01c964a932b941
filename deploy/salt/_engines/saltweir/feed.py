"""A bounded log that several readers follow, each at its own pace."""

import dataclasses
import threading
import time
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclasses.dataclass
class Page(Generic[T]):
    items: list[T]
    seq: int  # of the last of them
    missed: int  # items that were dropped before this reader came to them
    more: bool
    backlog: float  # the age of the oldest item that is still to be read


class Feed(Generic[T]):
    """Items are numbered from 1. The oldest go once all together weigh more than the limit."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._changed = threading.Condition()
        self._entries: list[tuple[T, int, float]] = []
        self._dropped = 0
        self._weight = 0

    def head(self) -> int:
        with self._changed:
            return self._dropped + len(self._entries)

    def add(self, item: T, weight: int = 1) -> None:
        with self._changed:
            self._entries.append((item, weight, time.monotonic()))
            self._weight += weight
            if self._weight > self._limit:
                count = 0
                while self._weight > self._limit * 0.9:
                    self._weight -= self._entries[count][1]
                    count += 1
                del self._entries[:count]
                self._dropped += count
            self._changed.notify_all()

    def after(self, seq: int, weight: int, wait: float = 0) -> Page[T]:
        """Return about that weight of the items after seq, waiting a while for the first."""
        with self._changed:
            self._changed.wait_for(lambda: self.head() > seq, wait)
            end = start = min(max(seq - self._dropped, 0), len(self._entries))
            while end < len(self._entries) and weight > 0:
                weight -= self._entries[end][1]
                end += 1
            more = end < len(self._entries)
            return Page(
                items=[item for item, _, _ in self._entries[start:end]],
                seq=self._dropped + end,
                missed=max(self._dropped - seq, 0),
                more=more,
                backlog=time.monotonic() - self._entries[end][2] if more else 0.0,
            )
