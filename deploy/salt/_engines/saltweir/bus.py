"""Reads the master's event bus for hints and summaries, and says on it whether this master is active."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

import salt.utils.event

from . import shape
from .kept import Kept
from .keys import Keys
from .mirror import Mirror
from .relay import Relay
from .role import Role
from .summaries import Summaries

# Waking up costs more than reading. So after an event that had to be waited for, the next ones are let gather.
_WAITED, _GATHER = 0.002, 0.05
_ANNOUNCE_EVERY = 0.25


@dataclasses.dataclass
class Bus:
    _opts: dict[str, Any]
    _mirror: Mirror
    _summaries: Summaries
    _keys: Keys
    _kept: Kept
    _role: Role
    _relay: Relay | None
    _said: bool | None = None

    def follow(self, listening: Callable[[], None]) -> None:
        """Run until the bus fails."""
        opts = self._opts
        with salt.utils.event.get_master_event(opts, opts["sock_dir"], listen=False, raise_errors=True) as bus:
            if not bus.connect_pub(timeout=10):
                raise OSError("it does not answer")
            listening()
            while True:
                began = time.monotonic()
                # This waits for ever. Salt 3007 subscribes anew after each timeout, and loses what comes just then.
                if event := bus.get_event(wait=0, full=True):
                    self.read(event["tag"], event["data"])
                    if time.monotonic() - began > _WAITED:
                        (self._relay.hurry.wait if self._relay else time.sleep)(_GATHER)

    def announce(self) -> None:
        """Say whenever this master becomes active or ceases to be, until the bus fails."""
        with salt.utils.event.get_master_event(self._opts, self._opts["sock_dir"], listen=False) as bus:
            while True:
                active = self._role.active()
                if active not in (None, self._said) and bus.fire_event({"active": active}, "saltweir/active"):
                    self._said = active
                time.sleep(_ANNOUNCE_EVERY)

    def read(self, tag: str, data: Any) -> None:
        if not isinstance(data, dict) or self._relay and self._relay.is_copy(data):
            return
        if self._relay:
            self._relay.read(tag, data)
        # A minion can send an event with a tag of its choice.
        if data.get("cmd") == "_minion_event":
            return
        match tag.split("/"):
            case ["salt", "key" | "auth"] if shape.is_minion_id(data.get("id")):
                if data.get("act") in ("accept", "accepted"):
                    self._keys.witness(data["id"])
                self._mirror.hint("keys", [data["id"]])
            case ["minion", "refresh", minion] if shape.is_minion_id(minion):
                self._mirror.hint("grains", [minion])
                self._mirror.hint("pillar", [minion])
            case ["salt", "job", jid, "new"] if shape.is_jid(jid):
                self._summaries.job(jid, data)
                self._mirror.hint("jobs", [f"{jid}/"])
            case ["salt", "job", jid, "ret", minion] if shape.is_jid(jid) and shape.is_minion_id(minion):
                self._kept.fired(jid, minion)
                self._summaries.returned(jid, minion, data)
                self._mirror.hint("jobs", [f"{jid}/{minion}"])
            case ["salt", "run" | "wheel", jid, "new"] if shape.is_jid(jid):
                self._summaries.run(jid, data)
            case ["salt", "run" | "wheel", jid, "ret"] if shape.is_jid(jid):
                self._summaries.run_end(jid, data)
                self._mirror.hint("jobs", [f"{jid}/", f"{jid}/{self._opts['id']}"])
