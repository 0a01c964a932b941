"""
Says who reacts to a return. The reactor and the engine share it as files, so that neither waits for the other to be
alive. Each job that two masters have a part in has a folder, and each return a symlink, which only one can make.
"""

import contextlib
import os
import shutil
import time
from typing import Any

from . import shape, umask

HERE, ELSEWHERE = "here", "elsewhere"
# The job's master may take a return on for so long after it came, and its word on that is awaited a little longer.
_OFFER, LATE_WORD = 5.0, 2.0
_KEEP = 6 * 3600.0
_OFFERED = ".offered"  # No minion's id begins with a dot.


def name(tag: str, data: dict[str, Any]) -> str:
    """Return JID/MINION if a worker has fired an event for a return. A minion's own events and copies have none."""
    match tag.split("/"):
        case ["salt", "job", jid, "ret", minion] if shape.is_jid(jid) and shape.is_minion_id(minion):
            return f"{jid}/{minion}" if data.get("cmd") != "_minion_event" and "saltweir" not in data else ""
    return ""


def offer_ends(data: dict[str, Any]) -> float:
    """
    It counts from the event, so an engine that thaws offers nothing which the reactor has stopped waiting for.
    After the clock was set back, the events that lie ahead of it are not waited for one by one.
    """
    return time.monotonic() + _OFFER - abs(time.time() - shape.fired(data))


class Claims:
    """Without a job's folder, as on a full disk, every claim succeeds and the reactor does as Salt's would."""

    def __init__(self, opts: dict[str, Any]) -> None:
        self._root = os.path.join(opts["cachedir"], "saltweir", "reactions")

    def open(self, jid: str, offered: bool = False) -> None:
        """offered says that the job is another master's, which is offered its returns."""
        with contextlib.suppress(OSError), umask.LOCK:
            os.makedirs(os.path.join(self._root, jid, _OFFERED if offered else ""), mode=0o700, exist_ok=True)

    def is_offered(self, name: str) -> bool:
        return os.path.isdir(os.path.join(self._root, os.path.dirname(name), _OFFERED))

    def claim(self, name: str, by: str) -> bool:
        """Return whether that was the first claim."""
        try:
            os.symlink(by, os.path.join(self._root, name))
        except FileExistsError:
            return False
        except OSError:
            with contextlib.suppress(OSError):  # The reactor could not be told of any more that are taken.
                os.rmdir(os.path.join(self._root, os.path.dirname(name), _OFFERED))
        return True

    def holder(self, name: str) -> str:
        with contextlib.suppress(OSError):
            return os.readlink(os.path.join(self._root, name))
        return ""

    def expire(self) -> None:
        with contextlib.suppress(FileNotFoundError), os.scandir(self._root) as jobs:
            for job in jobs:
                if time.time() - job.stat().st_mtime > _KEEP:
                    shutil.rmtree(job)
