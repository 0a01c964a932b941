"""Makes the engine importable as ``saltweir``, and has stand-ins for what it stores into."""

import json
import logging
import pathlib
import sys
from typing import Any

import msgpack

sys.path.insert(0, str(pathlib.Path(__file__).parent.parent / "_engines"))
logging.disable()


class Crash(BaseException):
    """Stands for kill -9: nothing catches it."""


class Fuse:
    """Crashes at one of the steps to come."""

    def __init__(self) -> None:
        self.steps = 0

    def step(self) -> None:
        self.steps -= 1
        if self.steps == 0:
            raise Crash


class Table:
    """A table.Table over a dict, which outlasts it as a file would."""

    def __init__(self, disk: dict[str, str], fuse: Fuse) -> None:
        self._disk, self._fuse = disk, fuse
        self._unsaved: dict[str, Any] = {}

    def is_in_place(self) -> bool:
        return True

    def take(self) -> dict[str, Any]:
        return {name: json.loads(value) for name, value in self._disk.items() if value != "null"}

    def put(self, name: str, value: Any) -> None:
        self._unsaved[name] = value

    def commit(self) -> None:
        self._fuse.step()
        self._disk.update({name: json.dumps(value) for name, value in self._unsaved.items()})
        self._unsaved.clear()


def pull(into: Any, source: Any) -> bool:
    """Copy between two of one kind.Kind, as a tunnel does."""

    def sent(value: Any) -> Any:
        return msgpack.unpackb(msgpack.packb(value))

    ours = into.digests()
    buckets = [bucket for bucket, digest in source.digests().items() if ours.get(bucket) != digest]
    items = [[name, source.read(name)] for name in into.wanted(sent(source.headers(buckets)))]
    return bool(into.apply(sent([item for item in items if item[1] is not None])))
