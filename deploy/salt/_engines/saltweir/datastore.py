"""Where Salt's cache has a minion's mine, grains and pillar, which changed with 3008."""

from typing import Any

import salt.cache
import salt.version

from . import umask

SINCE_3008: bool = salt.version.__version_info__[0] >= 3008
KINDS = ("mine", "grains", "pillar")


class Bank:
    """A minion_data.Store. From 3008 each kind is a bank, with a key for each minion."""

    def __init__(self, cache: Any, name: str) -> None:
        self._cache, self._name = cache, name
        self._has_times = f"{cache.driver}.updated" in cache.modules

    def _place(self, minion: str) -> tuple[str, str]:
        return self._name, minion

    def names(self) -> list[str]:
        return list(self._cache.list(self._name))

    def updated(self, minion: str) -> float | None:
        place = self._place(minion)
        # Asked about a key that it lacks, the default driver logs a warning.
        if not self._cache.contains(*place):
            return 0
        return (self._cache.updated(*place) or None) if self._has_times else None

    def read(self, minion: str) -> Any:
        return self._cache.fetch(*self._place(minion)) or None

    def write(self, minion: str, value: Any) -> None:
        if value:
            with umask.LOCK:
                self._cache.store(*self._place(minion), value)
        else:
            self._cache.flush(*self._place(minion))


class OldMine(Bank):
    """Up to 3007 each minion has a bank."""

    def _place(self, minion: str) -> tuple[str, str]:
        return f"minions/{minion}", "mine"

    def names(self) -> list[str]:
        return list(self._cache.list("minions"))


class OldData(OldMine):
    """There, grains and pillar share a key."""

    def _place(self, minion: str) -> tuple[str, str]:
        return f"minions/{minion}", "data"

    def read(self, minion: str) -> Any:
        return (super().read(minion) or {}).get(self._name) or None

    def write(self, minion: str, value: Any) -> None:
        data = {"grains": {}, "pillar": {}, **(super().read(minion) or {}), self._name: value or {}}
        super().write(minion, data if any(data.values()) else None)


def of(opts: dict[str, Any], name: str) -> Bank:
    # Not cache.factory, which may answer from memory.
    if not SINCE_3008:
        return (OldMine if name == "mine" else OldData)(salt.cache.Cache(opts), name)
    driver = opts.get("pillar.cache_driver") if name == "pillar" else None
    return Bank(salt.cache.Cache(opts, driver=driver) if driver else salt.cache.Cache(opts), name)


def forget(cache: Any, minion: str) -> None:
    if SINCE_3008:
        for name in KINDS:
            cache.flush(name, minion)
    else:
        cache.flush(f"minions/{minion}")
