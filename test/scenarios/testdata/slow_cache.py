"""A master job cache that is Salt's own, but for how long it takes over a return.

It stalls while the file that slow_cache_stall names exists, and then takes
slow_cache_delay seconds.
"""

import functools
import os
import time
from typing import Any

import salt.loader

# Salt's loader provides this.
__opts__: dict[str, Any]


@functools.cache
def _returners() -> Any:
    return salt.loader.returners(__opts__, {}, whitelist=["local_cache"])


def returner(load: dict[str, Any]) -> Any:
    while os.path.exists(__opts__.get("slow_cache_stall", "")):
        time.sleep(0.02)
    time.sleep(__opts__.get("slow_cache_delay", 0))
    return _returners()["local_cache.returner"](load)


def prep_jid(nocache: bool = False, passed_jid: str | None = None) -> Any:
    return _returners()["local_cache.prep_jid"](nocache, passed_jid)


def save_load(jid: str, load: dict[str, Any], minions: list[str] | None = None) -> Any:
    return _returners()["local_cache.save_load"](jid, load, minions)


def get_load(jid: str) -> Any:
    return _returners()["local_cache.get_load"](jid)


def get_jid(jid: str) -> Any:
    return _returners()["local_cache.get_jid"](jid)
