"""Jobs that make requests while their return can reach no master."""

import json
import os
from collections.abc import Callable
from typing import Any

import salt.exceptions

# Salt's loader provides this.
__salt__: dict[str, Callable[..., Any]]


def save_pillar(path: str) -> None:
    """Ask the master for the pillar, and write it to a file."""
    pillar = __salt__["pillar.items"]()
    with open(path + ".draft", "w", encoding="utf-8") as draft:
        json.dump(pillar, draft)
    os.rename(path + ".draft", path)


def keep_pushing(path: str, begin: str, end: str) -> None:
    """Push a file again and again, from the opening of one gate to that of another."""
    __salt__["lab.hold"](begin)
    while not os.path.exists(os.path.join(end, "open")):
        try:
            __salt__["cp.push"](path)
        except salt.exceptions.SaltReqTimeoutError:
            continue
    __salt__["lab.hold"](end)


def send_to_mine(gate: str, name: str) -> None:
    """Put an entry in the mine once a gate opens."""
    __salt__["lab.hold"](gate)
    __salt__["mine.send"](name, mine_function="test.ping")
