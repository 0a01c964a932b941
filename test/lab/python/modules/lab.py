"""An execution module that lets a test stop Salt at a known point.

A gate is a folder. Whoever reaches it adds a line to the file "arrivals", and
goes on once the file "open" exists.
"""

import os
import time
from collections.abc import Callable
from typing import Any

import salt.channel.client
import salt.fileclient

# Salt's loader provides these.
__opts__: dict[str, Any]
__salt__: dict[str, Callable[..., Any]]


def hold(gate: str) -> str:
    """Wait at a gate, and return the id of the daemon that did."""
    who = str(__opts__["id"])
    with open(os.path.join(gate, "arrivals"), "a", encoding="utf-8") as arrivals:
        arrivals.write(who + "\n")
    while not os.path.exists(os.path.join(gate, "open")):
        time.sleep(0.02)
    return who


def download(gate: str, source: str, dest: str) -> Any:
    """Run cp.get_file, and wait at a gate between the file's first two chunks."""
    client = salt.fileclient.RemoteClient
    send = client._channel_send

    def send_after_gate(self: Any, load: dict[str, Any], **kwargs: Any) -> Any:
        if load.get("cmd") == "_serve_file" and load.get("loc"):
            client._channel_send = send
            hold(gate)
        return send(self, load, **kwargs)

    # Each job has a process of its own, so no other download is touched.
    client._channel_send = send_after_gate
    return __salt__["cp.get_file"](source, dest)


def upload(gate: str, path: str, name: str) -> Any:
    """Run cp.push, and wait at a gate once the master has the first two MiB."""
    channel = salt.channel.client.AsyncReqChannel
    package = channel._package_load

    def package_after_gate(self: Any, load: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if load.get("cmd") == "_file_recv" and load["loc"] >= 2 << 20:
            channel._package_load = package
            hold(gate)
        return package(self, load, *args, **kwargs)

    channel._package_load = package_after_gate
    return __salt__["cp.push"](path, upload_path=name)
