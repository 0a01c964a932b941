"""
Mirrors the job cache, to which things are only ever added. A job is a bucket.
Its load is the item JID/, and a return JID/MINION.
"""

import calendar
import collections
import dataclasses
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import salt.payload

from . import kind, shape
from .problems import Problems

# How good a load is. Of two, the better replaces the other.
Grade = tuple[int, int]
_NO_LOAD: Grade = (0, 0)
_DAY = 86400


class Store(Protocol):
    def jids(self) -> Iterator[str]: ...
    def load(self, jid: str) -> dict[str, Any]: ...
    def returned(self, jid: str, among: Iterable[str] | None = None) -> set[str]: ...
    def result(self, jid: str, minion: str) -> Any: ...
    def prepare(self, jid: str) -> None: ...
    def save_load(self, jid: str, load: dict[str, Any]) -> None: ...
    def save_result(self, jid: str, minion: str, result: dict[str, Any]) -> None: ...


@dataclasses.dataclass
class _Job:
    grade: Grade = _NO_LOAD
    function: Any = ""
    digest: bytes = b""  # empty once the job has changed


class Jobs:
    """A kind.Kind. It keeps nothing on disk, and in memory nothing for each return."""

    def __init__(
        self,
        store: Store,
        keep_seconds: float,
        announce: kind.Announce,
        problems: Problems,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._store, self._keep, self._announce = store, keep_seconds, announce
        self._problems, self._clock = problems, clock
        self._lock = threading.Lock()
        self._jobs: dict[str, _Job] = {}

    def look(self, names: Iterable[str]) -> list[str]:
        """Salt fires a job's events before it stores anything, so what is not there yet needs another look."""
        later = []
        for jid, minions in _by_job(names).items():
            with self._lock, self._problems.watch(f"read job {jid}"):
                stored = self._store.returned(jid, minions - {""})
                if "" in minions or self._grade(jid) == _NO_LOAD:
                    self._read_load(jid)
                for minion in stored:
                    self._gained(jid, minion)
                later += [f"{jid}/{m}" for m in minions - stored if m or self._grade(jid) == _NO_LOAD]
        return later

    def sweep(self) -> Iterator[None]:
        gone = set(self._jobs.copy())
        for jid in filter(shape.is_jid, self._store.jids()):
            gone.discard(jid)
            if self._is_compared(jid):
                with self._lock, self._problems.watch(f"read job {jid}"):
                    self._read_load(jid)
                    self._digest(jid)
            yield
        with self._lock:
            for jid in gone:
                self._jobs.pop(jid, None)

    def _read_load(self, jid: str) -> None:
        load = self._store.load(jid)
        job = self._jobs.setdefault(jid, _Job())
        if (grade := _grade(load)) != job.grade:
            job.grade, job.function, job.digest = grade, load.get("fun", ""), b""
            self._announce(f"{jid}/", grade)

    def _gained(self, jid: str, minion: str) -> None:
        self._jobs[jid].digest = b""
        self._announce(f"{jid}/{minion}", _NO_LOAD)

    def _grade(self, jid: str) -> Grade:
        return self._jobs.get(jid, _Job()).grade

    def _digest(self, jid: str) -> None:
        job = self._jobs[jid]
        job.digest = kind.digest("/".join([str(job.grade), *sorted(self._store.returned(jid))]).encode())

    def _age(self, jid: str) -> float | None:
        try:
            parts = [int(jid[:4])] + [int(jid[start : start + 2]) for start in range(4, 14, 2)]
            return self._clock() - calendar.timegm(tuple(parts))
        except ValueError:
            return None

    def _is_compared(self, jid: str) -> bool:
        """
        Each master drops a job some time after it stored it. Only an age that all
        agree on keeps them from handing it back and forth for ever. So a jid that
        is no date is copied as it happens, and not made up for later.
        """
        return not self._keep or (age := self._age(jid)) is not None and -_DAY < age < self._keep

    def digests(self) -> dict[str, bytes]:
        digests = {}
        for jid, job in self._jobs.copy().items():
            if self._is_compared(jid):
                with self._lock:
                    if not job.digest and jid in self._jobs:
                        self._digest(jid)
                    digests[jid] = job.digest
        return digests

    def headers(self, buckets: list[str]) -> list[kind.Header]:
        headers: list[kind.Header] = []
        for jid in filter(self._jobs.__contains__, buckets):
            headers.append((f"{jid}/", self._grade(jid)))
            headers += [(f"{jid}/{minion}", _NO_LOAD) for minion in self._store.returned(jid)]
        return headers

    def wanted(self, headers: list[kind.Header]) -> list[str]:
        shape.checked(headers, [(_is_name, (int, int))], "a list of jobs")
        grades, wanted = dict(headers), []
        for jid, minions in _by_job(grades).items():
            if self._keep and (self._age(jid) or 0) >= self._keep:
                continue
            if "" in minions and tuple(grades[f"{jid}/"]) > self._grade(jid):
                wanted.append(f"{jid}/")
            wanted += [f"{jid}/{minion}" for minion in minions - {""} - self._store.returned(jid, minions - {""})]
        return wanted

    def read(self, name: str) -> Any:
        jid, _, minion = shape.checked(name, _is_name, "a job's name").partition("/")
        value = self._store.result(jid, minion) if minion else self._store.load(jid)
        return salt.payload.dumps(value, use_bin_type=True) if value else None

    def apply(self, items: list[tuple[str, Any]]) -> bool:
        shape.checked(items, [(_is_name, bytes)], "a list of jobs")
        failures: list[str] = []
        for name, body in items:
            jid, _, minion = name.partition("/")
            with self._lock, self._problems.watch(f"store job {jid}", failures):
                value = shape.checked(salt.payload.loads(body, encoding="utf-8"), dict, "the other master's copy")
                if not minion or self._grade(jid) == _NO_LOAD:
                    self._store.prepare(jid)
                    self._read_load(jid)
                if not minion and _grade(value) > self._grade(jid):
                    self._store.save_load(jid, {"jid": jid, **value})
                    self._read_load(jid)
                elif minion and not self._store.returned(jid, [minion]):
                    self._store.save_result(jid, minion, {"fun": self._jobs[jid].function, **value})
                    self._gained(jid, minion)
        return not failures


def _grade(load: dict[str, Any]) -> Grade:
    """A master that is sent a return of a job that it does not know stores that return as the job's load."""
    if not load:
        return _NO_LOAD
    return 1 if "return" in load else 2, len(load.get("Minions", [])) if load.get("tgt") else 0


def _is_name(name: object) -> bool:
    jid, slash, minion = name.partition("/") if isinstance(name, str) else ("", "", "")
    return bool(slash) and shape.is_jid(jid) and (not minion or shape.is_minion_id(minion))


def _by_job(names: Iterable[str]) -> dict[str, set[str]]:
    jobs = collections.defaultdict(set)
    for name in names:
        jid, _, minion = name.partition("/")
        jobs[jid].add(minion)
    return jobs
