"""What saltweir is told of this master's jobs and keys. No argument and no result gets in here."""

import hashlib
import time
from typing import Any

from . import shape, wire
from .feed import Feed
from .history import ACCEPTED, NO_KEY, REJECTED, Key

# Weights are about the bytes of JSON. In memory a summary takes about three times that.
_KEPT, _WEIGHT = 8 << 20, 150
_MOST_MINIONS_BYTES = 4 << 20
_ACTS = {ACCEPTED: "accept", REJECTED: "reject", "": "delete"}


class Summaries:
    """It is also a keys.Listener."""

    def __init__(self) -> None:
        self.feed: Feed[wire.Message] = Feed(_KEPT)
        self.keys: dict[str, wire.Message] = {}
        self.key_changes: Feed[str] = Feed(100_000)

    def job(self, jid: str, event: dict[str, Any]) -> None:
        minions = event.get("minions")
        minions = list(filter(shape.is_minion_id, minions)) if isinstance(minions, list | tuple | set) else []
        size = sum(len(minion) + 4 for minion in minions)
        self._add(
            "job",
            shape.fired(event),
            min(size, _MOST_MINIONS_BYTES) + len(target := _text(event.get("tgt"), 1000)),
            jid=jid,
            fun=_text(event.get("fun")),
            user=_text(event.get("user")),
            tgt=target,
            tgt_type=_text(event.get("tgt_type")),
            minions=minions if size <= _MOST_MINIONS_BYTES else [],
            traceparent=_text(event.get("traceparent")),
        )

    def returned(self, jid: str, minion: str, event: dict[str, Any]) -> None:
        success = all(_each(event.get("success", True)))
        code = next((int(c) for c in _each(event.get("retcode")) if isinstance(c, int) and 0 < abs(c) < 1 << 31), 0)
        function = _text(event.get("fun"))
        self._add("return", shape.fired(event), 0, jid=jid, id=minion, fun=function, success=success, retcode=code)

    def relayed(self, jid: str) -> None:
        self._add("relayed", time.time(), 0, jid=jid)

    def expired(self, jid: str) -> None:
        self._add("expired", time.time(), 0, jid=jid)

    def run(self, jid: str, event: dict[str, Any]) -> None:
        self._add("run", shape.fired(event), 0, jid=jid, fun=_text(event.get("fun")), user=_text(event.get("user")))

    def run_end(self, jid: str, event: dict[str, Any]) -> None:
        self._add("run_end", shape.fired(event), 0, jid=jid)

    def holds(self, minion: str, key: Key) -> None:
        row = {"id": minion, "state": key.state, "fingerprint": _fingerprint(key)}
        if row != self.keys.get(minion, gone(minion)):
            self.keys[minion] = row
            if key == NO_KEY:
                del self.keys[minion]
            self.key_changes.add(minion)

    def changed(self, minion: str, was: Key, now: Key, mirrored: bool) -> None:
        if was.verdict() != now.verdict() or now == NO_KEY != was:
            act, key = _ACTS[now.verdict().state], was if now.verdict() == NO_KEY else now
            self._add("key", time.time(), 100, id=minion, act=act, fingerprint=_fingerprint(key), mirrored=mirrored)

    def _add(self, what: str, when: float, weight: int, **fields: Any) -> None:
        self.feed.add({"type": what, "time": when, **fields}, _WEIGHT + weight)


def gone(minion: str) -> wire.Message:
    return {"id": minion, "state": "", "fingerprint": ""}


def _each(value: Any) -> list[Any]:
    """A job of several functions has a result for each."""
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else [value]


def _text(value: Any, most: int = 200) -> str:
    if isinstance(value, list | tuple):
        value = ",".join(item for item in value[:most] if isinstance(item, str))
    return value[:most] if isinstance(value, str) else ""


def _fingerprint(key: Key) -> str:
    """As ``salt-key -f`` has it before 3008."""
    body = "".join(line + "\n" for line in key.pub.splitlines()[1:-1])
    return hashlib.sha256(body.encode(errors="replace")).digest().hex(":") if key.pub else ""
