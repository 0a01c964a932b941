"""
Decides which AES key and which serial this master has. It does no I/O of its own, and reads no clock.

A minion ignores a publish whose serial is no higher than the last that it saw under that key. So
saltweir, which knows whose publishes minions get, gives each master an epoch: the upper half of its
serials. A standby's is above the active master's. Only a shared key can make a minion deaf, and a master
that is in any doubt leaves it for one of its own, at the price of an auth.
"""

import collections
import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Protocol

# So long, a master keeps a shared key with no order. It covers a restart of saltweir.
LEASE = 30.0
# A standby keeps it only while it is polled, since it could not be told of an epoch above its own. Its key costs no
# minion an auth. After so long a silence, saltweir too takes the link to be down.
_SILENCE = 5.0
# An order counts for so long. Two saltweirs that both have minions may disagree for no longer.
_FRESH = 3.0
_MOST_RETIRED = 32

DISAGREEING = "two saltweirs that both have minions disagree on whether it is the active master"
OTHER_MINIONS = "it does not accept the same minion keys as the active master"
ROTATING = "the active master is about to rotate its AES key"


class Master(Protocol):
    """What Salt holds."""

    def key(self) -> bytes: ...
    def epoch(self) -> int: ...
    def put(self, key: bytes, epoch: int) -> None: ...
    def lift(self, epoch: int) -> None:
        """Raise the serial to the start of an epoch, unless it is higher."""

    def rotate(self, announce: bool) -> None:
        """Make a new key now, which meets any rotation that is due."""

    def is_rotation_due(self) -> bool: ...
    def accepted(self) -> bytes:
        """Return a digest of the minion keys that it accepts at this moment."""


class Order(NamedTuple):
    """saltweir's word, as engine.KeysOrder describes it."""

    active: bool
    generation: str
    epoch: int
    rotate: bool = False


class Request(NamedTuple):
    """What a standby tells the active master."""

    holds: str
    wants: str
    retired: Sequence[str]
    accepted: bytes  # empty if it holds what it wants


def generation(key: bytes) -> str:
    """Name a key in a way from which the key cannot be got."""
    return hashlib.sha256(b"saltweir generation " + key).hexdigest()[:16]


class Agreement:
    """Its owner locks it."""

    def __init__(self, master: Master, now: float) -> None:
        self._master = master
        self._key, self._epoch = master.key(), master.epoch()
        # An engine that starts anew under a running master cannot know who else has the key.
        self._shared = self._epoch > 0
        self._orders: dict[object, tuple[Order | None, float]] = {}
        self._order: Order | None = None
        self._stands_by = False
        self._ordered = self._agreed = now
        # Generations that Salt has rotated away from here. A deleted minion may know them.
        self._retired: collections.deque[str] = collections.deque(maxlen=_MOST_RETIRED)
        self.problem = ""

    def generation(self) -> str:
        return generation(self._key)

    def told(self, by: object, order: Order | None, now: float) -> None:
        """Take a saltweir's poll. One that has no minions gives no order."""
        self.step(now)  # An order that has waited out a freeze must not renew the lease.
        self._orders[by] = order, now
        if order:
            self._ordered, self._stands_by = now, not order.active
        self.step(now)

    def left(self, by: object) -> None:
        self._orders.pop(by, None)

    def step(self, now: float) -> None:
        """Follow Salt, the orders and the time."""
        if (key := self._master.key()) != self._key:
            if self._shared:
                self._retired.append(self.generation())
            self._key, self._shared = key, False
        order = self._order = self._choose(now)
        polled = any(now - then < _SILENCE for _, then in self._orders.values())
        if now - self._ordered > LEASE or self._stands_by and not polled or self.problem == DISAGREEING:
            self._leave()
        elif order and not order.active and order.generation != self.generation():
            self._leave()
        elif order and order.rotate and order.generation == self.generation():
            self._rotate(announce=True)
        elif order:
            self.problem = ""
        # Salt begins a new key at serial 0, but may put it on a publish that has its serial already.
        self._epoch = max(self._epoch, order.epoch if order else 0)
        self._master.lift(self._epoch)

    def _choose(self, now: float) -> Order | None:
        orders = [order for order, then in self._orders.values() if order and now - then < _FRESH]
        if len({order.active for order in orders}) < 2:
            self._agreed = now
            if self.problem == DISAGREEING:
                self.problem = ""
        elif now - self._agreed > _FRESH:
            self.problem = DISAGREEING
            return None
        return max(orders, key=lambda order: (order.active, order.epoch), default=None)

    def _leave(self) -> None:
        if self._shared:
            self._rotate(announce=False)

    def _rotate(self, announce: bool) -> None:
        self._master.rotate(announce)
        self._key, self._shared = self._master.key(), False
        self._master.lift(self._epoch)

    def request(self, now: float) -> Request | None:
        """Return None unless this master stands by."""
        self.step(now)
        if not self._order or self._order.active:
            return None
        holds, wants = self.generation(), self._order.generation
        return Request(holds, wants, list(self._retired), b"" if holds == wants else self._master.accepted())

    def offer(self, request: Request, now: float) -> tuple[bytes, str] | None:
        """Return None unless this master is active. Else return the key, if it is due, or any reason to withhold it."""
        self.step(now)
        if not self._order or not self._order.active:
            return None
        if request.holds == self.generation() or request.wants != self.generation():
            return b"", ""
        # Until both have the same deletions, a new key could still reach a minion that one of them has deleted.
        if request.accepted != self._master.accepted():
            return b"", OTHER_MINIONS
        if self.generation() in request.retired:
            self._retired.append(self.generation())
            self._rotate(announce=True)
            return b"", ""
        if self._master.is_rotation_due():
            return b"", ROTATING
        self._shared = True
        return self._key, ""

    def take(self, request: Request, key: bytes, refusal: str, now: float) -> None:
        """Act on the active master's answer to a request."""
        self.step(now)
        order = self._order
        if not order or order.active or order.generation == self.generation():
            return
        self.problem = refusal
        # With no epoch, saltweir may yet deliver a publish of this master's.
        if not key or not order.epoch or generation(key) != order.generation or order.generation in self._retired:
            return
        # Left to Salt, a rotation for a deletion that the offered key is newer than would cost the fleet a second auth.
        if self._master.is_rotation_due():
            self._rotate(announce=False)
        if request.accepted == self._master.accepted():
            self._master.put(key, self._epoch)
            self._key, self._shared = key, True
