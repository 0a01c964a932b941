"""Answers one connection of saltweir's polls. They can raise Salt's serial and rotate its key, and change no more."""

import dataclasses
import time
from collections.abc import Callable

from . import shape, wire
from .drift import Drift
from .mirror import Mirror
from .role import Place, Role
from .sharing import Sharing, Unshared
from .sources import Sources
from .summaries import Summaries, gone

_KEYS, _SUMMARY_BYTES, _DISPUTES = 2000, 1 << 20, 1000


@dataclasses.dataclass(frozen=True)
class State:
    """What all connections share."""

    run: str
    mirror: Mirror
    summaries: Summaries
    sources: Sources
    drift: Drift
    role: Role
    disputes: Callable[[], dict[str, str]]
    unannounced: tuple[str, ...]  # the kinds that a minion's request may change with no event
    relays_with: Callable[[], list[str]] | None = None
    sharing: Sharing | Unshared | None = None

    def status(self) -> wire.Message:
        disputes = self.disputes()
        return {
            "sources": self.sources.status(),
            "disputes": [{"id": minion, "cause": disputes[minion]} for minion in sorted(disputes)[:_DISPUTES]],
            "dispute_count": len(disputes),
            "relays_with": self.relays_with() if self.relays_with else None,
            "shared_keys": self.sharing.status() if self.sharing else None,
            "problems": self.mirror.problems.sentences(),
        }


class Polls:
    def __init__(self, state: State) -> None:
        self._state = state
        self._untold: list[str] = []
        self._keys_seq: int | None = None
        self._drift: object = None

    def close(self) -> None:
        self._state.role.left(self)
        if self._state.sharing:
            self._state.sharing.left(self)

    def answer(self, question: wire.Message) -> wire.Message:
        state = self._state
        # The serial comes first, since a master publishes other masters' jobs as soon as it knows its role.
        if state.sharing and "shared_keys" in question:
            state.sharing.told(self, shape.field(question, "shared_keys", dict))
        elif state.sharing and "role" in question:
            state.sharing.told(self, None)
        if "role" in question:
            role = shape.field(question, "role", dict)
            serves, landing = (shape.field(role, name, bool, False) for name in ("serves", "landing"))
            place = Place(serves, landing, shape.field(role, "servers", int, 0))
            active, minions = shape.field(role, "active", bool), shape.field(role, "minions", int)
            state.role.told(self, active, minions, place if role.get("relays") else None)
        touched = list(filter(shape.is_minion_id, shape.field(question, "touched", [str], [])))
        for kind in state.unannounced:
            state.mirror.hint(kind, touched)

        answer = {"now": time.time(), **state.status(), **self._keys()}
        if "after" in question:
            after = shape.field(question, "after", dict)
            seq = shape.field(after, "seq", int) if shape.field(after, "run", str) == state.run else 0
            page = state.summaries.feed.after(seq, _SUMMARY_BYTES)
            answer |= {"summaries": page.items, "cursor": {"run": state.run, "seq": page.seq}, "missed": page.missed}
            answer["more"] |= page.more
        if (drift := state.drift.report) is not self._drift:
            answer["drift"] = self._drift = drift
        return answer

    def _keys(self) -> wire.Message:
        summaries = self._state.summaries
        if not self._state.mirror.ready.is_set():
            return {"keys_complete": False, "more": False}
        if self._keys_seq is None:
            self._keys_seq, self._untold = summaries.key_changes.head(), list(summaries.keys.copy())
        page = summaries.key_changes.after(self._keys_seq, _KEYS)
        if page.missed:
            raise ConnectionAbortedError("saltweir has missed changes to keys, and must begin again")
        names, self._untold, self._keys_seq = self._untold[:_KEYS] + page.items, self._untold[_KEYS:], page.seq
        return {
            "keys": [summaries.keys.get(minion) or gone(minion) for minion in names],
            "keys_complete": not self._untold,
            "more": bool(self._untold) or page.more,
        }
