"""Has the master's reactor ask the engine before it reacts to a return, since another master may do that instead."""

import datetime
import inspect
import os
import secrets
import socket
import time
from collections.abc import Callable
from typing import Any

import salt.utils.reactor

from . import shape, wire

_REACTIONS = ["self", "tag", "data", "reactors"]
# Another master may take a return on for so long after it came, and its word on that is awaited a little longer.
_OFFER, LATE_WORD = 5.0, 2.0
_PATIENCE, _GLANCE = 10.0, 0.02


def path(opts: dict[str, Any]) -> str:
    return os.path.join(opts["sock_dir"], "saltweir_reactor.ipc")


def is_return(tag: str, data: dict[str, Any]) -> bool:
    """Return whether a worker has fired an event for a return. A minion's events and the relay's copies are none."""
    match tag.split("/"):
        case ["salt", "job", _, "ret", _]:
            return data.get("cmd") != "_minion_event" and "saltweir" not in data
    return False


def offer_ends(data: dict[str, Any]) -> float:
    """It counts from the event, so an engine that thaws offers nothing which the reactor has stopped waiting for."""
    fired = datetime.datetime.fromisoformat(data["_stamp"]).replace(tzinfo=datetime.timezone.utc)
    return time.monotonic() + _OFFER - max(time.time() - fired.timestamp(), 0)


def install() -> None:
    """Call it in the master's first process, before that forks its reactor."""
    reactor = salt.utils.reactor.Reactor
    render = getattr(reactor, "reactions", None)
    if not render or hasattr(render, "boot") or [*inspect.signature(render).parameters] != _REACTIONS:
        return
    engine = _Engine()

    def reactions(self: Any, tag: str, data: dict[str, Any], reactors: Any) -> Any:
        if is_return(tag, data) and not engine.allows(self.opts, tag, data):
            return []
        return render(self, tag, data, reactors)

    vars(reactions)["boot"] = secrets.token_hex(8)
    reactor.reactions = reactions


def boot(opts: dict[str, Any]) -> str:
    """Return a name for this start of the master, or none if it has no reactor that asks."""
    # Engines are forked in order, and one that comes before this one's is not tapped.
    engines = [engine if isinstance(engine, str) else next(iter(engine)) for engine in opts["engines"]]
    if not opts["reactor"] or "saltweir" not in engines or "reactor" not in engines[engines.index("saltweir") :]:
        return ""
    return str(getattr(getattr(salt.utils.reactor.Reactor, "reactions", None), "boot", ""))


class _Engine:
    """The reactor's connection to the engine. Without an answer, the reactor does as Salt's would."""

    def __init__(self) -> None:
        self._connection: socket.socket | None = None
        self._silent = False

    def allows(self, opts: dict[str, Any], tag: str, data: dict[str, Any]) -> bool:
        try:
            until = offer_ends(data)
            # A frozen engine delays each reaction, but those delays must not add up.
            patience = max(until + LATE_WORD - time.monotonic(), _GLANCE) if self._silent else _PATIENCE
            if not self._connection:
                self._connection = socket.socket(socket.AF_UNIX)
                self._connection.settimeout(patience)
                self._connection.connect(path(opts))
            self._connection.settimeout(patience)
            wire.send_json(self._connection, {"tag": tag, "until": until})
            allowed: bool = wire.receive_json(self._connection)["reacts"]
            self._silent = False
            return allowed
        except Exception as error:
            if self._connection:
                self._connection.close()
            self._connection, self._silent = None, isinstance(error, TimeoutError)
            # That is the connection to an engine which has since been restarted.
            return self.allows(opts, tag, data) if isinstance(error, BrokenPipeError) else True


def answer(connection: socket.socket, reacts: Callable[[str, float], bool]) -> None:
    """Answer the reactor until it hangs up."""
    connection.settimeout(None)
    while True:
        question = wire.receive_json(connection)
        allowed = reacts(shape.field(question, "tag", str), shape.field(question, "until", float))
        wire.send_json(connection, {"reacts": allowed})
