"""
Has the master's workers tell the engine of each job that they publish.

Neither the bus nor the job cache will do for that. Any minion can fire ``salt/job/JID/new``, and can store a load of
its choice as a syndic does, so a relay that believed them would run its commands on the whole fleet.
"""

import contextlib
import inspect
import logging
import os
import socket
import time
from collections.abc import Callable
from typing import Any

import salt.exceptions
import salt.master
import salt.payload

log = logging.getLogger(__name__)

_PREP_PUB = ["self", "minions", "jid", "clear_load", "extra", "missing"]
_SEND_PUB = ["self", "load"]
# An engine that is frozen costs a publish no more than this.
_PATIENCE = 0.5


def path(opts: dict[str, Any]) -> str:
    return os.path.join(opts["sock_dir"], "saltweir_jobs.ipc")


def install() -> None:
    """Call it in the master's first process, before that forks its workers."""
    funcs = salt.master.ClearFuncs
    prepare, send = getattr(funcs, "_prep_pub", None), getattr(funcs, "_send_pub", None)
    if not prepare or not send or hasattr(send, "installed_by"):
        return
    if [*inspect.signature(prepare).parameters] != _PREP_PUB or [*inspect.signature(send).parameters] != _SEND_PUB:
        return

    def _prep_pub(self: Any, minions: Any, jid: str, clear_load: Any, extra: Any, missing: Any) -> Any:
        load = prepare(self, minions, jid, clear_load, extra, missing)
        self.saltweir_record = {**clear_load, "Minions": list(minions)}
        return load

    # Salt adds the user's rights to the load between the two calls, and does nothing else.
    def _send_pub(self: Any, load: dict[str, Any]) -> Any:
        try:
            _tell(self.opts, dict(load), vars(self).pop("saltweir_record"))
        except Exception as error:
            log.debug("The saltweir engine was not told of a job: %r", error)
        return send(self, load)

    vars(_send_pub)["installed_by"] = os.getpid()
    funcs._prep_pub, funcs._send_pub = _prep_pub, _send_pub


def is_installed() -> bool:
    """Return whether the engine has inherited the tap, as the workers then have."""
    sender = getattr(salt.master.ClearFuncs, "_send_pub", None)
    return getattr(sender, "installed_by", os.getpid()) != os.getpid()


def explain_absence() -> None:
    raise RuntimeError(
        "this Salt does not publish jobs, or start its workers, as the engine expects; "
        "upgrade saltext-saltweir, or set saltweir:relay to false and run jobs on the active master"
    )


def _tell(opts: dict[str, Any], load: dict[str, Any], record: dict[str, Any]) -> None:
    if tracing := getattr(salt.utils, "tracing", None):  # Salt 3008 does this only as it publishes.
        tracing.inject(load)
    with socket.socket(socket.AF_UNIX) as engine:
        engine.settimeout(_PATIENCE)
        engine.connect(path(opts))
        engine.sendall(pack([time.monotonic(), load, record]))


def follow(listener: socket.socket, take: Callable[[float, dict[str, Any], dict[str, Any]], None]) -> None:
    """Give take each job in turn: when it was published, what minions get, and what the job cache has."""
    with listener:
        while True:
            # A worker that is killed as it writes has published nothing.
            with listener.accept()[0] as worker, contextlib.suppress(OSError, salt.exceptions.SaltException):
                worker.settimeout(10 * _PATIENCE)
                with worker.makefile("rb") as stream:
                    take(*unpack(stream.read()))


def pack(value: Any) -> bytes:
    return bytes(salt.payload.dumps(value, use_bin_type=True))


def unpack(body: bytes) -> Any:
    return salt.payload.loads(body, encoding="utf-8")
