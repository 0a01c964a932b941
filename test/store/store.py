"""A runner that fills and reads a master's keys, minion cache and job cache."""

import hashlib
import json
import pathlib
import time
from typing import Any

import salt.cache
import salt.key
import salt.minion
import salt.version

# Salt's loader provides this.
__opts__: dict[str, Any]

# From 3008 keys are in a cache too, and each kind has a bank of its own.
BANKS = salt.version.__saltstack_version__.major >= 3008
STATES = {"minions": "accepted", "minions_pre": "pending", "minions_rejected": "rejected"}


def dump() -> dict[str, dict[str, str]]:
    """Return a digest of each thing, by kind and name."""
    state: dict[str, dict[str, str]] = {kind: {} for kind in ("keys", "mine", "grains", "loads", "returns")}
    with salt.key.get_key(__opts__) as keys:
        for folder, found in keys.key_str_all().items():
            for minion, public in found.items():
                if folder in STATES:
                    # Up to 3007 an id can be in two folders at once, and that must show.
                    before = state["keys"].get(minion, "")
                    state["keys"][minion] = f"{before}{STATES[folder]} {_digest(public.strip())}"

    cache = salt.cache.factory(__opts__)
    for kind in ("mine", "grains"):
        for minion in cache.list(kind if BANKS else "minions"):
            if BANKS:
                value = cache.fetch(kind, minion)
            elif kind == "mine":
                value = cache.fetch(f"minions/{minion}", "mine")
            else:
                value = cache.fetch(f"minions/{minion}", "data").get("grains")
            if value:
                state[kind][minion] = _digest(value)

    jobs = _job_cache()
    for jid in jobs["get_jids"]():
        state["loads"][jid] = _digest(jobs["get_load"](jid))
        for minion, returned in jobs["get_jid"](jid).items():
            state["returns"][f"{jid}/{minion}"] = _digest(returned)
    return state


def seed(minions: int, returns: int, key_file: str) -> bool:
    """Accept sim-00000 and up with one key, and give them grains, a mine and returns.

    Half of the returns are of jobs for the whole fleet, and half of jobs for ten minions.
    """
    ids = [f"sim-{n:05}" for n in range(minions)]
    cache = salt.cache.factory(__opts__)
    with salt.key.get_key(__opts__) as keys:
        for minion in ids:
            _pend(keys, minion, key_file)
        keys.accept("sim-*")
    for n, minion in enumerate(ids):
        grains = _grains(minion, n)
        mine = {"network.ip_addrs": grains["ipv4"], "network.interfaces": grains["ip_interfaces"], "role": n % 20}
        if BANKS:
            cache.store("grains", minion, grains)
            cache.store("mine", minion, mine)
        else:
            cache.store(f"minions/{minion}", "data", {"grains": grains, "pillar": {"role": n % 20}})
            cache.store(f"minions/{minion}", "mine", mine)

    jobs, stored = _job_cache(), 0
    while stored < returns:
        size = minions if stored + minions <= returns / 2 else min(10, minions, returns - stored)
        targets = [ids[(stored + n) % minions] for n in range(size)]
        jid = jobs["prep_jid"]()
        load = {"jid": jid, "fun": "state.apply", "arg": [], "tgt": targets, "tgt_type": "list", "user": "root"}
        jobs["save_load"](jid, load, minions=targets)
        for minion in targets:
            result = _states(jid + minion)
            jobs["returner"]({"jid": jid, "id": minion, "return": result, "retcode": 0, "success": True})
        stored += size
    return True


def accept(count: int, seconds: float, key_file: str) -> bool:
    """Accept new-00000 and up, one at a time and evenly over so many seconds."""
    with salt.key.get_key(__opts__) as keys:
        # Salt ends by listing every key, only to say what it did. With thousands, that could not keep the pace.
        keys.dict_match = dict
        began = time.monotonic()
        for n in range(count):
            time.sleep(max(0, began + n * seconds / count - time.monotonic()))
            minion = f"new-{n:05}"
            _pend(keys, minion, key_file)
            keys.accept(match_dict={"minions_pre": [minion]})
    return True


def _pend(keys: Any, minion: str, key_file: str) -> None:
    """Store a key as a master does at a first sign-in."""
    public = pathlib.Path(key_file).read_text(encoding="utf-8")
    if BANKS:
        keys.cache.store("keys", minion, {"state": "pending", "pub": public})
    else:
        pathlib.Path(__opts__["pki_dir"], "minions_pre", minion).write_text(public, encoding="utf-8")


def _job_cache() -> dict[str, Any]:
    returners = salt.minion.MasterMinion(__opts__, states=False, rend=False).returners
    names = ("prep_jid", "save_load", "returner", "get_jids", "get_load", "get_jid")
    return {name: returners[f"{__opts__['master_job_cache']}.{name}"] for name in names}


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:16]


def _grains(minion: str, n: int) -> dict[str, Any]:
    """Return about 4 KB in 90 grains, as a Linux server has."""
    address = f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}"
    return {
        "id": minion,
        "os": "Debian",
        "num_cpus": 8,
        "ipv4": ["127.0.0.1", address],
        "ip_interfaces": {"lo": ["127.0.0.1", "::1"], **{f"eth{i}": [address, f"fe80::{i}:{n:x}"] for i in range(4)}},
        "cpu_flags": [f"flag_{i}" for i in range(130)],
        **{f"detail_{i}": f"value {i} of {minion}" for i in range(84)},
    }


def _states(unique: str) -> dict[str, Any]:
    """Return about 2 KB, as eight states do."""
    return {
        f"file_|-config {i}_|-/etc/app/{i}.conf_|-managed": {
            "name": f"/etc/app/{i}.conf",
            "changes": {},
            "result": True,
            "comment": f"File /etc/app/{i}.conf is in the correct state on {unique}",
            "__sls__": "app.config",
            "__run_num__": i,
            "duration": 12.5,
        }
        for i in range(8)
    }
