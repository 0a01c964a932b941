"""Opens a request that its minion gave up on, to see whether the master has it already."""

import collections
import logging
import os
from collections.abc import Callable
from typing import Any

import salt.crypt
import salt.master
import salt.payload

from . import shape

log = logging.getLogger(__name__)

_REMEMBERED = 50_000


class Kept:
    def __init__(self, opts: dict[str, Any], stored: Callable[[str, list[str]], set[str]]) -> None:
        self._opts, self._stored = opts, stored
        # The master fires a return before it stores it, and may not store it at all.
        self._fired: collections.OrderedDict[tuple[str, str], None] = collections.OrderedDict()

    def returned(self, jid: str, minion: str) -> None:
        self._fired[jid, minion] = None
        if len(self._fired) > _REMEMBERED:
            self._fired.popitem(last=False)

    def is_repeat(self, envelope: bytes) -> bool:
        """In any doubt it is not, and then the master judges the request as it does any other."""
        try:
            load = self._open(salt.payload.loads(envelope))
            jid, minion = load["jid"], load.get("resource_id", load["id"])
            # "req" asks the master for a jid, so each such return is a job of its own.
            if load["cmd"] != "_return" or jid in ("req", "nocache"):
                return False
            shape.checked([jid, minion], (shape.is_jid, shape.is_minion_id), "a return")
            return (jid, minion) in self._fired or bool(self._stored(jid, [minion]))
        except Exception as error:
            log.debug("A kept request is no return that can be read: %s", type(error).__name__)
            return False

    def _open(self, envelope: dict[str, Any]) -> Any:
        if envelope.get("version", 0) < 3:
            key = salt.master.SMaster.secrets["aes"]["secret"].value
        else:
            minion = shape.field(envelope, "id", shape.is_minion_id)
            with open(os.path.join(self._opts["cachedir"], "sessions", minion), encoding="ascii") as file:
                key = file.read()
        return salt.crypt.Crypticle(self._opts, key).loads(envelope["load"])
