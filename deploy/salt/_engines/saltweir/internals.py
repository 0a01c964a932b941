"""The parts of Salt's master that sharing keys reaches into. Salt promises none of them, so each is tried first."""

import contextlib
import hashlib
import os
import pathlib
import tempfile
import time
import types
from collections.abc import Callable, Sequence
from typing import Any

import salt.channel.server
import salt.crypt
import salt.master
import salt.utils.event
import salt.version

from . import umask
from .history import ACCEPTED
from .keystore import KeyFolders

_EPOCH_BITS = 32


class Unfit(Exception):
    """Its text says why this master cannot share keys."""


class Secrets:
    """An agreement.Master. Its owner locks it."""

    def __init__(self, opts: dict[str, Any], store: KeyFolders, key_changes: Callable[[], int]) -> None:
        self._opts, self._store, self._key_changes = opts, store, key_changes
        aes = salt.master.SMaster.secrets["aes"]
        self._secret, self._serial = aes["secret"], aes["serial"]
        self._dropfile = os.path.join(opts["cachedir"], ".dfn")
        self._accepted: tuple[object, bytes] = None, b""

    def key(self) -> bytes:
        # The lock is taken only to write: an engine that was killed with it would stop every publish.
        return bytes(self._secret.get_obj().value)

    def epoch(self) -> int:
        return int(self._serial.value) >> _EPOCH_BITS

    def put(self, key: bytes, epoch: int) -> None:
        with self._secret.get_lock():
            self.lift(epoch)
            self._secret.value = key

    def lift(self, epoch: int) -> None:
        if self.epoch() < epoch:
            with self._secret.get_lock():
                self._serial.value = max(self._serial.value, epoch << _EPOCH_BITS)

    def rotate(self, announce: bool) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.remove(self._dropfile)
        self.put(salt.crypt.Crypticle.generate_key_string().encode(), 0)
        if announce:
            opts = self._opts
            with salt.utils.event.get_master_event(opts, opts["sock_dir"], listen=False) as bus:
                bus.fire_event({"rotate_aes_key": True}, "key")

    def is_rotation_due(self) -> bool:
        return os.path.exists(self._dropfile)

    def accepted(self) -> bytes:
        if (version := (self._store.stirred(), self._key_changes())) != self._accepted[0]:
            keys = sorted((minion, key.pub) for minion, key in self._store.all().items() if key.state == ACCEPTED)
            self._accepted = version, hashlib.sha256(repr(keys).encode()).digest()
        return self._accepted[1]


def check(opts: dict[str, Any], mirrors: Sequence[str]) -> bool:
    """Return whether Salt's workers read a session key again once its file is replaced. Raises Unfit."""
    if opts.get("cluster_id"):
        raise Unfit("it is in a master cluster, which shares keys by itself; turn saltweir:share_keys off")
    if "keys" not in mirrors:
        raise Unfit("it does not mirror minions' keys, so it would miss deletions; turn saltweir:mirror:keys on")
    try:
        _check_secrets()
        with tempfile.TemporaryDirectory(dir=opts["cachedir"]) as folder, umask.LOCK:
            return _check_sessions(pathlib.Path(folder))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Unfit(
            f"Salt {salt.version.__version__} does not keep its keys as the engine expects ({error!r}); "
            "use a release of Salt that this saltext-saltweir supports"
        ) from None


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _check_secrets() -> None:
    master = salt.master.SMaster
    _expect(set(master.secrets) == {"aes"}, "the AES key is not its one secret")
    secret, serial = master.secrets["aes"]["secret"], master.secrets["aes"]["serial"]
    _expect(len(secret.get_obj()) == len(salt.crypt.Crypticle.generate_key_string()), "the AES key has another size")
    _expect(type(serial)(1 << 62).value == 1 << 62, "the serial is too short")
    with secret.get_lock():
        _expect(serial.value + 1 == master.get_serial() == serial.value, "the serial does not count publishes")
    publisher = salt.channel.server.PubServerChannel.wrap_payload
    _expect("get_serial" in publisher.__code__.co_names, "publishes get their serial elsewhere")


def _check_sessions(cache: pathlib.Path) -> bool:
    def session_key() -> Any:
        return salt.channel.server.ReqServerChannel.session_key(worker, "probe")

    def write(key: str, age: int) -> None:
        path.write_text(key)
        os.utime(path, (time.time() - age,) * 2)

    worker = types.SimpleNamespace(opts={"cachedir": str(cache), "publish_session": 1000}, sessions={})
    path = cache / "sessions" / "probe"
    path.parent.mkdir()
    write("expired", 2000)
    _expect(session_key() != "expired", "a session key does not expire with its file")
    worker.sessions.clear()
    write("first", 20)
    _expect(session_key() == "first", "a session key is not read from its file")
    write("second", 10)
    return bool(session_key() == "second")
