"""Shares the AES key and the session keys: it joins an Agreement to saltweir's polls, the tunnels and the clock."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import psutil

from . import internals, shape, wire
from .agreement import Agreement, Order, Request
from .keystore import KeyFolders
from .sessions import Session, Sessions
from .tunnel import Channel, Peer

TOPIC = "keys/1"

_TICK, _PACE, _SLOWEST_PACE = 0.1, 0.2, 1.0
# A copy is compared at least this often, since a file that could not be replaced may have expired.
_RECHECK = 5.0
_MOST_EPOCH = (1 << 31) - 2
_KEY_SIZE = 76


def _is_key(value: object) -> bool:
    return isinstance(value, bytes) and len(value) == _KEY_SIZE


class Unshared:
    """Stands for Sharing on a master that is set to share keys, and cannot."""

    def __init__(self, why: str) -> None:
        self._why = why

    def told(self, by: object, said: wire.Message | None) -> None:
        pass

    def left(self, by: object) -> None:
        pass

    def status(self) -> wire.Message:
        return {"problem": self._why}


class Sharing:
    """A tunnel.Topic. rereads is what internals.check has returned."""

    def __init__(
        self,
        opts: dict[str, Any],
        rereads: bool,
        store: KeyFolders,
        key_changes: Callable[[], int],
        accepts: Callable[[str], bool],
        has_caught_up: Callable[[str], bool],
    ) -> None:
        started = psutil.Process(os.getppid()).create_time()
        self._sessions = Sessions(os.path.join(opts["cachedir"], "sessions"), opts["publish_session"], rereads, started)
        self._secrets = internals.Secrets(opts, store, key_changes)
        self._agreement = Agreement(self._secrets, time.monotonic())
        self._key_changes, self._accepts, self._has_caught_up = key_changes, accepts, has_caught_up
        # A poll takes only the first, so it never waits for thousands of session keys to be written.
        self._lock, self._sessions_lock = threading.Lock(), threading.Lock()
        self._identity = ""
        self._copied: float | None = None
        self._stuck = ""

    def run(self) -> None:
        while True:
            with self._lock:
                self._agreement.step(time.monotonic())
            time.sleep(_TICK)

    def told(self, by: object, said: wire.Message | None) -> None:
        order = None
        if said is not None:
            order = Order(
                shape.field(said, "active", bool),
                shape.field(said, "generation", str),
                shape.field(said, "epoch", lambda value: type(value) is int and 0 <= value <= _MOST_EPOCH),
                shape.field(said, "rotate", bool, False),
            )
            self._identity = shape.field(said, "identity", str, "")
        with self._lock:
            self._agreement.told(by, order, time.monotonic())
        if order and order.active:
            self._stuck = ""

    def left(self, by: object) -> None:
        with self._lock:
            self._agreement.left(by)

    def status(self) -> wire.Message:
        with self._lock:
            self._agreement.step(time.monotonic())
            return {
                "generation": self._agreement.generation(),
                "epoch": self._secrets.epoch(),
                "sessions_behind": None if self._copied is None else time.monotonic() - self._copied,
                "problem": self._agreement.problem or self._stuck,
            }

    def serve(self, channel: Channel, peer: Peer) -> None:
        sent: dict[str, Session] = {}
        compared: tuple[object, int] = None, 0
        while True:
            asked = channel.receive().get("request")
            offer = None
            if asked is not None:
                request = Request(*shape.checked(asked, (str, str, [str], bytes), "a request for keys"))
                with self._lock:
                    offer = self._agreement.offer(request, time.monotonic())
            if offer is None:
                channel.send({})
                continue
            with self._sessions_lock:
                ours, changes, new = self._sessions.all(), self._key_changes(), {}
            if ours is not compared[0] or changes != compared[1]:
                # Salt makes a file for any id that a request names.
                new = {m: s for m, s in ours.items() if sent.get(m) != s and _is_key(s.key) and self._accepts(m)}
                sent, compared = sent | new, (ours, changes)
            # Ages are sent, since the masters' clocks may differ.
            rows = [[minion, session.key, time.time() - session.made] for minion, session in new.items()]
            channel.send({"key": offer[0], "refusal": offer[1], "sessions": rows})

    def pull(self, channel: Channel, peer: Peer) -> None:
        theirs: dict[str, Session] = {}
        compared: Mapping[str, Session] | None = None
        due, whole = 0.0, False
        while True:
            asked = time.monotonic()
            # A deletion that is still on its way would make this master rotate the key that it has just taken.
            with self._lock:
                request = self._agreement.request(asked)
            if request and request.holds != request.wants and not self._has_caught_up(peer.address):
                request = None
            channel.send({"request": request})
            if (answer := channel.receive()) and request:
                key = shape.field(answer, "key", lambda value: value == b"" or _is_key(value))
                with self._lock:
                    self._agreement.take(request, key, shape.field(answer, "refusal", str), time.monotonic())
                rows = shape.field(answer, "sessions", [(shape.is_minion_id, _is_key, float)])
                theirs |= {minion: Session(key, time.time() - age) for minion, key, age in rows}
                with self._sessions_lock:
                    if rows or self._sessions.all() is not compared or asked >= due:
                        compared, due = self._sessions.all(), asked + _RECHECK
                        whole = self._copy(theirs)
                if whole:
                    self._copied = asked
            # Both masters go through all their files for a change, which in a storm of auths must not take a core.
            time.sleep(min(max(_PACE, 4 * (time.monotonic() - asked)), _SLOWEST_PACE))

    def _copy(self, theirs: Mapping[str, Session]) -> bool:
        # saltweir's identity auths to each master, and so has a key of its own on each.
        try:
            stuck = self._sessions.copy(theirs, lambda minion: minion != self._identity)
        except OSError as error:
            self._stuck = f"it cannot write a session key: {error.strerror}"
            return False
        # Each costs its minion one auth, which for a few is better than one for all.
        few = stuck * 100 <= len(theirs)
        self._stuck = "" if few else f"its workers hold {stuck} session keys of their own; restart salt-master there"
        return few
