"""What the mirror needs of each kind of state."""

import collections
import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

# An item's name, and a version by which another master can tell whether it wants the item.
Header = tuple[str, Any]
Announce = Callable[[str, Any], None]


class Kind(Protocol):
    """Each method may be called from any thread. Those that take a peer's word raise shape.Malformed."""

    def look(self, names: Iterable[str]) -> list[str]:
        """See whether these have changed in Salt's store, and return those that need another look soon."""

    def sweep(self) -> Iterator[None]:
        """Look at everything, yielding wherever other work may come between."""

    def digests(self) -> dict[str, bytes]:
        """Return a digest of each bucket of items."""

    def headers(self, buckets: list[str]) -> list[Header]: ...

    def wanted(self, headers: list[Header]) -> list[str]: ...

    def read(self, name: str) -> Any:
        """Return an item as another master's apply takes it, or None if it has gone."""

    def apply(self, items: list[tuple[str, Any]]) -> bool:
        """Take another master's items, and return whether all could be stored."""


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def bucket(name: str) -> str:
    return str(zlib.crc32(name.encode()) % 256)


def bucket_digests(headers: Iterable[Header]) -> dict[str, bytes]:
    lines = collections.defaultdict(list)
    for name, version in headers:
        lines[bucket(name)].append(f"{name}/{version}")
    return {name: digest("\0".join(sorted(texts)).encode()) for name, texts in lines.items()}


def in_buckets(headers: Iterable[Header], buckets: list[str]) -> list[Header]:
    asked = set(buckets)
    return [header for header in headers if bucket(header[0]) in asked]
