"""The master's job cache."""

import glob
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from typing import Any

import salt.exceptions
import salt.loader
import salt.payload
import salt.utils.jid

from . import shape, umask

# Salt writes a job's load, and within this many seconds its list of minions.
_LIST_WITHIN = 5.0


class Returner:
    """A jobs.Store, for any master_job_cache."""

    def __init__(self, opts: dict[str, Any]) -> None:
        self._name = opts["master_job_cache"]
        self._returners = salt.loader.returners(opts, {})
        self._last: tuple[str, dict[str, Any]] = "", {}

    def _call(self, function: str, *args: Any, **kwargs: Any) -> Any:
        return self._returners[f"{self._name}.{function}"](*args, **kwargs)

    def _write(self, function: str, *args: Any, **kwargs: Any) -> None:
        with umask.LOCK:
            self._call(function, *args, **kwargs)

    def jids(self) -> Iterator[str]:
        yield from self._call("get_jids")

    def load(self, jid: str) -> dict[str, Any]:
        return dict(self._call("get_load", jid) or {})

    def returned(self, jid: str, among: Iterable[str] | None = None) -> set[str]:
        self._last = jid, (returns := self._call("get_jid", jid))
        return set(returns) if among is None else set(among) & set(returns)

    def result(self, jid: str, minion: str) -> Any:
        last, returns = self._last
        if last != jid or minion not in returns:
            self._last = jid, (returns := self._call("get_jid", jid))
        return returns.get(minion)

    def prepare(self, jid: str, nocache: bool = False) -> None:
        self._write("prep_jid", nocache, passed_jid=jid)

    def save_load(self, jid: str, load: dict[str, Any]) -> None:
        minions = load.pop("Minions", [])
        self._write("save_load", jid, load, minions=minions)

    def save_result(self, jid: str, minion: str, result: dict[str, Any]) -> None:
        self._write("returner", {**result, "jid": jid, "id": minion})


class LocalCache(Returner):
    """
    Reads the default cache from its files. Its own calls read all of a job's
    returns to give one, and for a large highstate that is a gigabyte.
    """

    def __init__(self, opts: dict[str, Any]) -> None:
        super().__init__(opts)
        self._root, self._hash = os.path.join(opts["cachedir"], "jobs"), opts["hash_type"]

    def _folder(self, jid: str) -> str:
        return str(salt.utils.jid.jid_dir(jid, self._root, self._hash))

    def jids(self) -> Iterator[str]:
        for path in glob.iglob(os.path.join(glob.escape(self._root), "*", "*", "jid")):
            try:
                with open(path, encoding="utf-8", errors="replace") as file:
                    # prep_jid empties this file and writes it again, at each return.
                    jid = file.read(200) or _unpack(os.path.join(os.path.dirname(path), ".load.p"))["jid"]
            except (FileNotFoundError, IsADirectoryError):
                continue
            yield jid

    def load(self, jid: str) -> dict[str, Any]:
        try:
            return super().load(jid)
        except (salt.exceptions.CommandExecutionError, TypeError):  # Its list of minions is missing, or empty.
            path = os.path.join(self._folder(jid), ".load.p")
            if _unpack(path).get("tgt") and time.time() - os.path.getmtime(path) < _LIST_WITHIN:
                return {}  # Salt is about to write it.
        # This load is a return of a job that the master did not know, or the master was stopped as it stored it.
        # Without a list, Salt fails on each later return or lookup.
        self._write("save_minions", jid, [])
        return super().load(jid)

    def returned(self, jid: str, among: Iterable[str] | None = None) -> set[str]:
        folder = self._folder(jid)
        if among is None:
            among = filter(shape.is_minion_id, os.listdir(folder) if os.path.isdir(folder) else [])
        return {minion for minion in among if os.path.isfile(f"{folder}/{minion}/return.p")}

    def result(self, jid: str, minion: str) -> Any:
        folder = os.path.join(self._folder(jid), minion)
        try:
            result = _unpack(os.path.join(folder, "return.p"))
        except FileNotFoundError:
            return None
        if os.path.isfile(out := os.path.join(folder, "out.p")):
            result["out"] = _unpack(out)
        return result

    def save_result(self, jid: str, minion: str, result: dict[str, Any]) -> None:
        # A master that was killed as it stored this return has left a folder, which Salt takes for the return.
        folder = os.path.join(self._folder(jid), minion)
        if os.path.isdir(folder) and not self.returned(jid, [minion]):
            shutil.rmtree(folder)
        super().save_result(jid, minion, result)


def _unpack(path: str) -> Any:
    with open(path, "rb") as file:
        return salt.payload.load(file)


def of(opts: dict[str, Any]) -> Returner:
    return LocalCache(opts) if opts["master_job_cache"] == "local_cache" else Returner(opts)
