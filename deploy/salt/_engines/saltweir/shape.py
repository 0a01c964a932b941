"""Checks on what the engine reads from saltweir, from other masters and from the bus."""

import datetime
import re
import time
from typing import Any

_MINION_ID = re.compile(r"[^./\\\0\ud800-\udfff][^/\\\0\ud800-\udfff]{0,254}")
_JID = re.compile(r"[0-9A-Za-z_][0-9A-Za-z_.:-]{0,99}")


class Malformed(ValueError):
    """A peer has sent something that the protocol does not have."""


def is_minion_id(value: object) -> bool:
    """Salt names files after ids, so none may lead out of a folder or be one of Salt's hidden files."""
    return isinstance(value, str) and bool(_MINION_ID.fullmatch(value))


def is_jid(value: object) -> bool:
    return isinstance(value, str) and bool(_JID.fullmatch(value))


def fired(event: dict[str, Any]) -> float:
    """Salt stamps each event as it fires it, in UTC. A busy engine reads it later."""
    try:
        return datetime.datetime.fromisoformat(event["_stamp"]).replace(tzinfo=datetime.timezone.utc).timestamp()
    except (KeyError, TypeError, ValueError):
        return time.time()


def fits(value: Any, shape: Any) -> bool:
    """
    A shape is a type, a test, ``[item]`` for a list, ``(a, b)`` for a list of
    just those, or ``{key: value}`` for a map. ``object`` fits anything.
    """
    if isinstance(shape, type):
        return shape is object or type(value) is shape
    if isinstance(shape, list):
        return isinstance(value, list) and all(fits(item, shape[0]) for item in value)
    if isinstance(shape, tuple):
        return isinstance(value, list) and len(value) == len(shape) and all(map(fits, value, shape))
    if isinstance(shape, dict):
        ((key, item),) = shape.items()
        return isinstance(value, dict) and all(fits(k, key) and fits(v, item) for k, v in value.items())
    return bool(shape(value))


def checked(value: Any, shape: Any, what: str) -> Any:
    if not fits(value, shape):
        raise Malformed(f"{what} is malformed")
    return value


def field(message: dict[str, Any], name: str, shape: Any, default: Any = None) -> Any:
    return checked(message.get(name, default), shape, name)
