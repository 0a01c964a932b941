"""
The files in which Salt keeps each minion's session key. A key expires by its file's age, so a copy gets the same.

The workers of Salt 3006 never read a file again. If one that some have read were replaced, they would disagree with
the rest for a day. So the engine zeroes a file's access time, and replaces it only while that has stayed zero.
"""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple


class Session(NamedTuple):
    key: bytes
    made: float


class Sessions:
    """Its owner locks it."""

    def __init__(self, folder: str, lifetime: float, rereads: bool, master_started: float) -> None:
        self._folder, self._lifetime, self._rereads = folder, lifetime, rereads
        self._known: dict[str, tuple[object, Session]] = {}
        self._stamp: int | None = None
        self._all: dict[str, Session] = {}
        os.makedirs(folder, mode=0o700, exist_ok=True)
        self._shows_reads = not rereads and self._mark_unread(master_started)

    def _mark_unread(self, master_started: float) -> bool:
        """Return whether this file system keeps access times."""
        for entry in os.scandir(self._folder):
            with contextlib.suppress(FileNotFoundError):
                if (was := entry.stat()).st_atime < master_started:
                    os.utime(entry, ns=(0, was.st_mtime_ns))
        with tempfile.NamedTemporaryFile(dir=self._folder, prefix=".", buffering=0) as probe:
            probe.write(b"?")
            os.utime(probe.name, (0, time.time()))
            os.pread(probe.fileno(), 1, 0)
            return os.stat(probe.name).st_atime > 0

    def all(self) -> Mapping[str, Session]:
        """Return the same object for as long as no file has changed."""
        stamp = os.stat(self._folder).st_mtime_ns
        if stamp != self._stamp:
            # A further change within the same tick of the file system's clock would leave the stamp as it is.
            settled = time.time_ns() - stamp > 50_000_000
            known = {}
            for entry in os.scandir(self._folder):
                with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                    known[entry.name] = self._read(entry)
            self._known, self._stamp = known, stamp if settled else None
            self._all = {minion: session for minion, (_, session) in known.items()}
        return self._all

    def _read(self, entry: os.DirEntry[str]) -> tuple[object, Session]:
        stat = entry.stat()
        version, known = (stat.st_ino, stat.st_mtime_ns), self._known.get(entry.name)
        if known and known[0] == version:
            return known
        quietly = getattr(os, "O_NOATIME", 0) if stat.st_uid == os.geteuid() else 0
        with open(entry, "rb", opener=lambda path, flags: os.open(path, flags | quietly)) as file:
            return version, Session(file.read(256), stat.st_mtime)

    def is_live(self, session: Session) -> bool:
        return time.time() - session.made <= self._lifetime

    def copy(self, theirs: Mapping[str, Session], wanted: Callable[[str], bool]) -> int:
        """Take on another master's keys. Return how many cannot be, since a worker may hold another."""
        ours, stuck = self.all(), 0
        for minion, session in theirs.items():
            own = ours.get(minion)
            live = own if own and self.is_live(own) else None
            if live and live.key == session.key or not self.is_live(session) or not wanted(minion):
                continue
            path = os.path.join(self._folder, minion)
            if live and not self._rereads and not (self._shows_reads and os.stat(path).st_atime == 0):
                stuck += 1
                continue
            # Later releases read a file again only if it is newer.
            self._write(path, session.key, max(session.made, live.made + 0.01 if live and self._rereads else 0))
        return stuck

    def _write(self, path: str, key: bytes, made: float) -> None:
        descriptor, temporary = tempfile.mkstemp(dir=self._folder, prefix=".")
        try:
            with open(descriptor, "wb") as file:
                file.write(key)
            os.utime(temporary, (0, made))
            os.replace(temporary, path)
        except OSError:
            os.remove(temporary)
            raise
