"""Run one of Salt's commands, or the lab's driver, with no name server.

Usage: launch.py COMMAND [ARGUMENT ...]

Salt's core grains resolve the host's own name at every start, and no setting
turns that off. Here only addresses resolve, and the host is "localhost", so a
test neither waits for the machine's resolver nor sends it anything.
"""

import importlib
import mmap
import os
import socket
import sys
import time
from typing import Any

_getaddrinfo = socket.getaddrinfo


def getaddrinfo(
    host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
) -> Any:
    if host == "localhost":
        host = "::1" if family == socket.AF_INET6 else "127.0.0.1"
    flags = flags & ~socket.AI_CANONNAME | socket.AI_NUMERICHOST
    return _getaddrinfo(host, port, family, type, proto, flags)


def gethostbyname(host: str) -> Any:
    return getaddrinfo(host, None, socket.AF_INET)[0][4][0]


def gethostbyaddr(address: str) -> Any:
    raise socket.herror(1, f"the lab has no name for {address}")


def mend_syndic() -> None:
    """Keep a 3008.6 syndic from hanging on its second request.

    After a blocking request, Salt cancels the tasks that no object owns. Up to
    Python 3.11 asyncio.wait_for makes such a task, and without it the zeromq
    client sends nothing more. This is the lab's one change to Salt.
    """
    wrapper = importlib.import_module("salt.utils.asynchronous").SyncWrapper
    if hasattr(wrapper, "_task_is_orphan"):
        wrapper._task_is_orphan = staticmethod(lambda task, exclude: False)


def shift_clock(path: str) -> None:
    """Add to time.time the nanoseconds that a file holds at each moment."""
    with open(path, "rb") as file:
        ahead = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)
    time.time = lambda: (time.time_ns() + int.from_bytes(ahead[:], "little", signed=True)) / 1e9


def main() -> Any:
    vars(socket).update(
        getaddrinfo=getaddrinfo,
        gethostbyname=gethostbyname,
        gethostbyaddr=gethostbyaddr,
        gethostname=lambda: "localhost",
    )
    if "LAB_CLOCK" in os.environ:
        shift_clock(os.environ["LAB_CLOCK"])
    if "LAB_PACKAGES" in os.environ:
        sys.path.append(os.environ["LAB_PACKAGES"])
    del sys.argv[0]
    command = sys.argv[0]
    if command == "driver":
        return importlib.import_module("driver").main()
    if command == "salt-syndic":
        mend_syndic()
    entry = "salt_main" if command == "salt" else command.replace("-", "_")
    return getattr(importlib.import_module("salt.scripts"), entry)()


if __name__ == "__main__":
    sys.exit(main())
