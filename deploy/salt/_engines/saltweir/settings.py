"""The link's part of ``saltweir:`` in the master's config."""

import dataclasses
from typing import Any

from . import shape
from .datastore import SINCE_3008

KINDS = ("keys", "mine", "grains", "pillar", "jobs")

_DEFAULTS: dict[str, Any] = {
    "link_key_file": "",  # The file with the link key. It turns the link on.
    "link_port": 4507,  # Where the engine listens, on the master's `interface`.
    "seal_key_file": "",  # For masters with different private keys: a second key, never given to saltweir.
    "mirror": {},  # Turns `keys`, `mine`, `grains`, `pillar` or `jobs` off, as in `{pillar: false}`.
    "mass_deletion": 10,  # How many accepted keys may go within a minute before the rest wait for you.
    "drift": True,  # Whether to compare what the masters serve.
    "drift_interval": 60,  # The least seconds between two comparisons.
    "relay": True,  # Whether jobs typed on this master are relayed to the others.
    "relay_max_age": 60,  # The most seconds that a job may wait to be published.
    "share_keys": False,  # Whether to share the AES key and session keys, so that a failover needs no auth.
}
_OF_THE_RUNNER = ("url", "timeout", "username", "password")
_TYPES = {str: "a path", int: "a whole number", bool: "true or false", dict: "a map"}


@dataclasses.dataclass(frozen=True)
class Settings:
    link_key_file: str
    link_port: int
    seal_key_file: str
    mirror: tuple[str, ...]
    mass_deletion: int
    drift: bool
    drift_interval: int
    relay: bool = True
    relay_max_age: int = 60
    share_keys: bool = False


def read(opts: dict[str, Any]) -> Settings:
    """Raises ValueError, with what to do. A misspelt key is refused: it may have been meant to turn something off."""
    given = {name: value for name, value in opts["saltweir"].items() if name not in _OF_THE_RUNNER}
    values = _over(_DEFAULTS, given, "saltweir")
    if not 0 < values["link_port"] < 65536 or values["drift_interval"] < 1 or values["mass_deletion"] < 1:
        raise ValueError("saltweir:link_port must be a port, and drift_interval and mass_deletion at least 1")
    if values["relay_max_age"] < 5:
        raise ValueError("saltweir:relay_max_age must be at least 5 seconds")
    values["relay"] &= not opts.get("cluster_id")  # Its peers hand each other their jobs already.
    # Any other job cache is a database, as a rule, which the masters share.
    own_jobs = opts["master_job_cache"] == "local_cache" and bool(opts["job_cache"]) and not opts["ext_job_cache"]
    # With pillar_cache, Salt 3008 would serve minions the copy, which may be of another pillarenv.
    usual = {"jobs": own_jobs, "pillar": not (SINCE_3008 and opts.get("pillar_cache"))}
    kinds = _over({**dict.fromkeys(KINDS, True), **usual}, values["mirror"], "saltweir:mirror")
    values["mirror"] = () if opts.get("cluster_id") else tuple(kind for kind in KINDS if kinds[kind])
    return Settings(**values)


def _over(defaults: dict[str, Any], given: dict[str, Any], where: str) -> dict[str, Any]:
    for name, value in given.items():
        if name not in defaults:
            raise ValueError(f"{where} has no setting {name!r}; it has {', '.join(defaults)}")
        if not shape.fits(value, wanted := type(defaults[name])):
            raise ValueError(f"{where}:{name} is {value!r}; make it {_TYPES[wanted]}")
    return {**defaults, **given}
