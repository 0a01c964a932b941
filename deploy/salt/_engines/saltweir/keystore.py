"""Where Salt keeps minions' keys: in folders up to 3007, and behind a cache driver from 3008."""

import contextlib
import inspect
import os
from collections.abc import Iterable
from typing import Any

import salt.cache
import salt.crypt
import salt.utils.atomicfile

from . import datastore, shape, umask
from .history import ACCEPTED, NO_KEY, PENDING, REJECTED, UNREADABLE, Key

# If an id is in several, the first that the master looks into at a sign-in counts.
_FOLDERS = {REJECTED: "minions_rejected", ACCEPTED: "minions", PENDING: "minions_pre"}


def _key(state: str, pub: str) -> Key:
    return Key(state, "\n".join(pub.strip().splitlines()))


class KeyFolders:
    """A keys.Store. Before 3008 Salt has no call that stores a given key, and each of its others fires an event."""

    def __init__(self, opts: dict[str, Any]) -> None:
        self._opts = opts
        root = opts["cluster_pki_dir"] if opts.get("cluster_id") else opts["pki_dir"]
        self._folders = {state: os.path.join(root, name) for state, name in _FOLDERS.items()}
        self._cache = salt.cache.Cache(opts)

    def stirred(self) -> list[int]:
        """Return something that changes when a key's file comes or goes."""
        return [os.stat(folder).st_mtime_ns for folder in self._folders.values() if os.path.isdir(folder)]

    def all(self) -> dict[str, Key]:
        folders = filter(os.path.isdir, self._folders.values())
        return self._each({name for folder in folders for name in os.listdir(folder)})

    def _each(self, names: Iterable[str]) -> dict[str, Key]:
        keys = dict.fromkeys(filter(shape.is_minion_id, names), UNREADABLE)
        for minion in keys:
            with contextlib.suppress(Exception):  # Whoever looks at that key again says why.
                keys[minion] = self.read(minion)
        return keys

    def read(self, minion: str) -> Key:
        for state, folder in self._folders.items():
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                with open(os.path.join(folder, minion), encoding="utf-8", errors="replace") as file:
                    return _key(state, file.read(1 << 15))
        return NO_KEY

    def write(self, minion: str, key: Key) -> None:
        if key != NO_KEY:
            with umask.LOCK:
                os.makedirs(self._folders[key.state], exist_ok=True)
                with salt.utils.atomicfile.atomic_open(os.path.join(self._folders[key.state], minion), "w") as file:
                    file.write(key.pub + "\n")
        for state, folder in self._folders.items():
            if state != key.state:
                with contextlib.suppress(FileNotFoundError):
                    os.remove(os.path.join(folder, minion))

    def ask_for_rotation(self) -> None:
        opts = self._opts
        if opts["rotate_aes_key"]:
            named = "master_id" in inspect.signature(salt.crypt.dropfile).parameters
            with umask.LOCK:
                salt.crypt.dropfile(opts["cachedir"], opts["user"], *([opts["id"]] if named else []))

    def revoke(self, minion: str, successor: Key) -> None:
        self.ask_for_rotation()
        if successor.state != REJECTED and not self._opts.get("preserve_minion_cache"):
            datastore.forget(self._cache, minion)


class KeyCache(KeyFolders):
    def __init__(self, opts: dict[str, Any]) -> None:
        super().__init__(opts)
        self._keys = salt.cache.Cache(opts, driver=opts["keys.cache_driver"])

    def all(self) -> dict[str, Key]:
        try:
            rows = self._keys.list_all("keys", include_data=True)
        except (AttributeError, UnicodeError):  # Not every driver has that call, and one bad file fails it.
            return self._each(self._keys.list("keys"))
        return {name: _key(row["state"], row["pub"]) for name, row in rows.items() if row and shape.is_minion_id(name)}

    def read(self, minion: str) -> Key:
        row = self._keys.fetch("keys", minion)
        return _key(row["state"], row["pub"]) if row else NO_KEY

    def write(self, minion: str, key: Key) -> None:
        if key == NO_KEY:
            self._keys.flush("keys", minion)
        else:
            # Salt stores no final newline, which would change what salt-key -f shows.
            with umask.LOCK:
                self._keys.store("keys", minion, {"state": key.state, "pub": key.pub})


def of(opts: dict[str, Any]) -> KeyFolders:
    return KeyCache(opts) if datastore.SINCE_3008 else KeyFolders(opts)
