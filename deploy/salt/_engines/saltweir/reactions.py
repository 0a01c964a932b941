"""
Decides which master reacts to a return. It is the one where the job was typed, so that a job's reactors run once
for as long as that master lives, whatever becomes of the master that has the minions.

The master that gets a return offers it to that one, and reacts itself if no word comes in time that it was taken.
"""

import os
import time
from collections.abc import Collection
from typing import Any

from . import claims, kind
from .peers import Word

_EXPIRE_EVERY = 600.0


class Reactions:
    """A return goes by its claims.name. Any thread may call it."""

    def __init__(self, opts: dict[str, Any], boot: str) -> None:
        self.boot, self._claims = boot, claims.Claims(opts)
        self._changed = os.path.join(opts["sock_dir"], f"saltweir_reactor_changed_{boot}")
        # Salt reads a map that is given as a path anew for each event.
        is_known = boot and isinstance(opts["reactor"], list) and not os.path.exists(self._changed)
        self.digest = kind.digest(repr(opts["reactor"]).encode()).hex() if is_known else ""
        self._lost: Collection[Word] = ()

    def changed(self) -> None:
        """The reactors no longer follow from the settings, until the master restarts."""
        self.digest = ""
        with open(self._changed, "wb"):
            pass

    def _is_alike(self, master: Word) -> bool:
        return master.reactors == self.digest != ""

    def announced(self, jid: str, by: Word) -> None:
        if self._is_alike(by):
            self._claims.open(jid, offered=True)

    def offer(self, tag: str, data: dict[str, Any], to: Word) -> float:
        """Return until when the job's master may take on a return that has come to this one, or 0 for not at all."""
        if not self.boot or not (name := claims.name(tag, data)) or not self._claims.is_offered(name):
            return 0.0
        if self._is_alike(to):
            return claims.offer_ends(data)
        self._claims.claim(name, claims.HERE)  # so that the reactor does not wait
        return 0.0

    def taken(self, name: str) -> None:
        self._claims.claim(name, claims.ELSEWHERE)

    def handed(self, jid: str) -> None:
        """Another master publishes this one's job. If it dies, a return can come both from it and from the minion."""
        if self.digest:
            self._claims.open(jid)

    def take(self, name: str) -> bool:
        """Return whether the reactor is to run for the copy of a return, since it has not had that return."""
        self._claims.open(os.path.dirname(name))
        return self._claims.claim(name, claims.ELSEWHERE)

    def lost(self, masters: Collection[Word]) -> None:
        """These masters may have got returns that they never offered. With none, the offers themselves were lost."""
        self._lost = masters

    def recovered(self, name: str, heard: Collection[Word]) -> bool:
        """As take, for a return in the job cache. Its master has reacted, unless it died while its reactor waited."""
        names, boots = {master.name for master in heard}, {master.boot for master in heard}
        died = any(self._is_alike(lost) and lost.name in names and lost.boot not in boots for lost in self._lost)
        return died and self.take(name)

    def tidy(self) -> None:
        while True:
            self._claims.expire()
            time.sleep(_EXPIRE_EVERY)
