"""
What masters have decided about one minion's key. It does no I/O.

Each decision has a tag of its own, and supersedes the tags that its master knew
when it was made. So merging needs no clock and no order, a master that was
restored from a backup cannot undo anything, and two decisions that were made in
ignorance of each other both remain, as a conflict.
"""

import dataclasses
import hashlib
import secrets
from typing import Any, NamedTuple

from . import shape

ACCEPTED, REJECTED, PENDING = "accepted", "rejected", "pending"
CONFLICT, MASS_DELETION = "conflict", "mass_deletion"


class Key(NamedTuple):
    state: str
    pub: str

    def verdict(self) -> "Key":
        """Nobody decides that a key is pending: a deleted minion that still runs makes it so."""
        return NO_KEY if self.state == PENDING else self

    def request(self) -> "Key":
        return self if self.state == PENDING else NO_KEY


NO_KEY = Key("", "")
UNREADABLE = Key("", "?")


class Choice(NamedTuple):
    key: Key
    held: bool = False  # It was one of many deletions, so no other master follows it by itself.


@dataclasses.dataclass(frozen=True)
class _Register:
    choices: dict[str, Choice] = dataclasses.field(default_factory=dict)
    past: frozenset[str] = frozenset()

    def merge(self, other: "_Register") -> "_Register":
        past = self.past | other.past
        return _Register({tag: c for tag, c in {**other.choices, **self.choices}.items() if tag not in past}, past)

    def beside(self, choice: Choice, tag: str = "") -> "_Register":
        return self.merge(_Register({tag or secrets.token_hex(8): choice}))

    def instead(self, choice: Choice) -> "_Register":
        known = {*self.choices, *(_found_tag(c.key) for c in self.choices.values() if c.key != NO_KEY)}
        return _Register({}, self.past | known).beside(choice)

    def keys(self) -> set[Key]:
        return {choice.key for choice in self.choices.values()}

    def dump(self) -> list[Any]:
        return [[[tag, *c.key, c.held] for tag, c in sorted(self.choices.items())], sorted(self.past)]

    @staticmethod
    def load(value: Any, states: tuple[str, ...]) -> "_Register":
        def is_pub(pub: object) -> bool:
            return isinstance(pub, str) and len(pub) <= 1 << 14

        rows, past = shape.checked(value, ([(str, states.__contains__, is_pub, bool)], [str]), "a key's history")
        return _Register({tag: Choice(Key(state, pub), held) for tag, state, pub, held in rows}, frozenset(past))


def _found_tag(key: Key) -> str:
    """The tag of a key that a master had before it kept a history. It is the same on every master."""
    return hashlib.sha256(f"{key.state} {key.pub}".encode()).hexdigest()[:16]


@dataclasses.dataclass(frozen=True)
class History:
    verdicts: _Register = _Register()
    requests: _Register = _Register()

    def merge(self, other: "History") -> "History":
        return History(self.verdicts.merge(other.verdicts), self.requests.merge(other.requests))

    def found(self, key: Key) -> "History":
        """Add a key of unknown age. It loses to any decision that has done away with it."""
        if key.state == PENDING:
            return History(self.verdicts, self.requests.beside(Choice(key), _found_tag(key)))
        return History(self.verdicts.beside(Choice(key), _found_tag(key)), self.requests)

    def changed(self, was: Key, now: Key, held: bool = False) -> "History":
        """Add a change that was made on this master."""
        if was.verdict() == now.verdict():
            return History(self.verdicts, self.requests.instead(Choice(now.request())))
        return self.decided(now, held)

    def decided(self, key: Key, held: bool = False) -> "History":
        return History(self.verdicts.instead(Choice(key.verdict(), held)), self.requests.instead(Choice(key.request())))

    def has_missed(self, other: "History") -> bool:
        """Return whether the other has done away with a verdict that this one never had."""
        return bool(other.verdicts.past - self.verdicts.past - self.verdicts.choices.keys())

    def revives(self, key: Key) -> bool:
        return key.state == ACCEPTED and _found_tag(key) in self.verdicts.past and key not in self.verdicts.keys()

    def contested(self, key: Key) -> "History":
        """Add a key that supersedes nothing, and so is a conflict."""
        return History(self.verdicts.beside(Choice(key)), self.requests)

    def dispute(self) -> str:
        choices, keys = list(self.verdicts.choices.values()), self.verdicts.keys()
        if len(keys) > 1 or keys <= {NO_KEY} and len(self.requests.keys() - {NO_KEY}) > 1:
            return CONFLICT
        return MASS_DELETION if choices and all(choice.held for choice in choices) else ""

    def outcome(self) -> Key | None:
        """Return what every master should hold, or None if each keeps what it has."""
        if self.dispute():
            return None
        return next(iter(self.verdicts.keys() - {NO_KEY} or self.requests.keys() - {NO_KEY}), NO_KEY)

    def dump(self) -> list[Any]:
        return [self.verdicts.dump(), self.requests.dump()]

    @staticmethod
    def load(value: Any) -> "History":
        verdicts, requests = shape.checked(value, (list, list), "a key's history")
        return History(_Register.load(verdicts, (ACCEPTED, REJECTED, "")), _Register.load(requests, (PENDING, "")))
