"""
Decides which master reacts to a return. It is the one where the job was typed, so that the death of the master that
has the minions does not cost the reactions which it had yet to run.

The master that gets a return offers it to that one, and reacts itself if no word comes in time that it was taken.
If it is lost before it can offer a return, it is asked about that one when it is back.
"""

import fnmatch
import logging
import os
import time
from collections.abc import Collection
from typing import Any

import salt.utils.master

from . import claims, kind
from .peers import Word

log = logging.getLogger(__name__)

_EXPIRE_EVERY = 600.0
# So long after a master was lost, a return that turns up in the job cache may be one that it got.
_SUSPECT = 600.0


class Reactions:
    """A return goes by its claims.name. Any thread may call it."""

    def __init__(self, opts: dict[str, Any], boot: str) -> None:
        """boot is empty if the reactor is not tapped."""
        self._opts, self._is_tapped, self._claims = opts, bool(boot), claims.Claims(opts)
        self._changed = os.path.join(opts["sock_dir"], f"saltweir_reactor_changed_{boot}")
        # Salt reads a map that is given as a path anew for each event.
        is_known = boot and isinstance(opts["reactor"], list) and not os.path.exists(self._changed)
        self.digest = kind.digest(repr(opts["reactor"]).encode()).hex() if is_known else ""
        self._lost: dict[str, float] = {}  # when, by name

    def managed(self, event: dict[str, Any]) -> None:
        """If Salt's reactor obeys that event, it no longer follows from the settings."""
        if self.digest and event.get("key") == salt.utils.master.get_master_key("root", self._opts):
            log.warning("The reactor was changed, so until a restart each master reacts to the returns that it gets.")
            self.digest = ""
            with open(self._changed, "wb"):
                pass

    def _is_alike(self, master: Word) -> bool:
        return master.reactors == self.digest != ""

    def _has_reactor(self, tag: str) -> bool:
        entries = (entry for entry in self._opts["reactor"] if isinstance(entry, dict))
        return any(fnmatch.fnmatch(tag, str(pattern)) for entry in entries for pattern in entry)

    def announced(self, jid: str, by: Word) -> None:
        """Call it before the job is published, since the reactor leaves no trace of what it has run until then."""
        if self._is_alike(by):
            self._claims.open(jid, offered=True)

    def offer(self, tag: str, data: dict[str, Any], to: Word) -> float:
        """Return until when the job's master may take on a return that has come to this one, or 0 for not at all."""
        if not self._is_tapped or not (name := claims.name(tag, data)) or not self._claims.is_offered(name):
            return 0.0
        if not self._is_alike(to):
            self._claims.claim(name, claims.HERE)  # so that the reactor does not wait
        elif self._has_reactor(tag) and self._claims.holder(name) != claims.HERE:
            return claims.offer_ends(data)
        return 0.0

    def release(self, name: str) -> bool:
        """Leave a return to the job's master. Return whether this one's reactor has not run for it, and never will."""
        if self._claims.is_offered(name):
            self._claims.claim(name, claims.ELSEWHERE)
        return self._claims.holder(name) == claims.ELSEWHERE

    def handed(self, jid: str) -> None:
        """Another master publishes this one's job. If it dies, a return can come both from it and from the minion."""
        if self.digest:
            self._claims.open(jid)

    def take(self, name: str) -> bool:
        """
        Return whether the reactor is to run for the copy of a return, since it has not had that return. It then leaves
        out the minion's own repeat, as it would for a return that another master has taken.
        """
        self._claims.open(os.path.dirname(name))
        return self._claims.claim(name, claims.ELSEWHERE)

    def lost(self, masters: Collection[Word]) -> None:
        """These masters may have got returns that they never offered."""
        self._lost |= {master.name: time.monotonic() for master in masters}

    def witness(self, heard: dict[str, Word]) -> str:
        """Return the run of the one master that can release a return which is only in the job cache, if it is back."""
        lost = [name for name, at in self._lost.items() if time.monotonic() - at < _SUSPECT]
        return next((run for run, master in heard.items() if [master.name] == lost and self._is_alike(master)), "")

    def tidy(self) -> None:
        while True:
            self._claims.expire()
            time.sleep(_EXPIRE_EVERY)
