"""Opens a request that its minion gave up on, to see whether the master has it already."""

import collections
import logging
import os
import time
from collections.abc import Callable
from typing import Any

import salt.crypt
import salt.master
import salt.payload

from . import shape, wire

log = logging.getLogger(__name__)

_REMEMBERED = 50_000
# So long, the master may take to store a return whose event it has fired.
_PATIENCE = 60.0


class Kept:
    def __init__(self, opts: dict[str, Any], stored: Callable[[str, list[str]], set[str]]) -> None:
        self._opts, self._stored = opts, stored
        self._fired: collections.OrderedDict[tuple[str, str], float] = collections.OrderedDict()

    def fired(self, jid: str, minion: str) -> None:
        self._fired.setdefault((jid, minion), time.monotonic())
        if len(self._fired) > _REMEMBERED:
            self._fired.popitem(last=False)

    def judge(self, envelope: bytes) -> wire.Message:
        """In any doubt it is no repeat, and then the master judges the request as it does any other."""
        try:
            load = self._open(salt.payload.loads(envelope))
            jid, minion = load["jid"], load.get("resource_id", load["id"])
            # "req" asks the master for a jid, so each such return is a job of its own.
            if load["cmd"] != "_return" or jid in ("req", "nocache"):
                return {}
            shape.checked([jid, minion], (shape.is_jid, shape.is_minion_id), "a return")
            if self._stored(jid, [minion]):
                return {"repeat": True}
        except Exception as error:
            log.debug("A kept request is no return that can be read: %s", type(error).__name__)
            return {}
        # An event proves nothing: the master may die before it stores the return, and a minion can forge one.
        fired = self._fired.get((jid, minion))
        return {"later": True} if fired and time.monotonic() - fired < _PATIENCE else {}

    def _open(self, envelope: dict[str, Any]) -> Any:
        if envelope.get("version", 0) < 3:
            key = salt.master.SMaster.secrets["aes"]["secret"].value
        else:
            minion = shape.field(envelope, "id", shape.is_minion_id)
            with open(os.path.join(self._opts["cachedir"], "sessions", minion), encoding="ascii") as file:
                key = file.read()
        return salt.crypt.Crypticle(self._opts, key).loads(envelope["load"])
