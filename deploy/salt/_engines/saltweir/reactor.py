"""Has the master's reactor leave out a return that another master reacts to."""

import inspect
import secrets
import time
from typing import Any

import salt.utils.reactor

from . import claims

_REACTIONS = ["self", "tag", "data", "reactors"]
_LOOK_EVERY = 0.005


def install() -> None:
    """Call it in the master's first process, before that forks its reactor."""
    reactor = salt.utils.reactor.Reactor
    render = getattr(reactor, "reactions", None)
    if not render or hasattr(render, "boot") or [*inspect.signature(render).parameters] != _REACTIONS:
        return

    def reactions(self: Any, tag: str, data: dict[str, Any], reactors: Any) -> Any:
        return render(self, tag, data, reactors) if _is_due(claims.Claims(self.opts), tag, data) else []

    vars(reactions)["boot"] = secrets.token_hex(8)
    reactor.reactions = reactions


def _is_due(folder: claims.Claims, tag: str, data: dict[str, Any]) -> bool:
    if not (name := claims.name(tag, data)):
        return True
    if folder.is_offered(name):
        deadline = claims.offer_ends(data) + claims.LATE_WORD
        while not folder.holder(name) and time.monotonic() < deadline:
            time.sleep(_LOOK_EVERY)
    return folder.claim(name, claims.HERE) or folder.holder(name) == claims.HERE


def boot(opts: dict[str, Any]) -> str:
    """Return a name for this start of the master, or none if its reactor is not tapped."""
    # Engines are forked in order, so one that comes before saltweir's has not inherited the tap.
    engines = [engine if isinstance(engine, str) else next(iter(engine)) for engine in opts["engines"]]
    if "saltweir" not in engines or "reactor" not in engines[engines.index("saltweir") :]:
        return ""
    return str(getattr(getattr(salt.utils.reactor.Reactor, "reactions", None), "boot", ""))
