"""Publish jobs and call runners on one master, and copy out its event bus, until killed.

Usage: launch.py driver MASTER_CONFIG

It reads one JSON object a line from standard input: first any, to say that the
master listens, and then a job or a runner each. Answers go to descriptor 3 and events to
descriptor 4, also as lines of JSON. The first line on each says "ready".
"""

import functools
import importlib
import json
import os
import socket
import sys
import time
from pathlib import Path
from typing import Any, TextIO

import salt.channel.client
import salt.client
import salt.config
import salt.utils.event
import salt.utils.network

Opts = dict[str, Any]


def send(out: TextIO, value: dict[str, Any]) -> None:
    print(json.dumps(value, default=repr, skipkeys=True), file=out, flush=True)


def watch(opts: Opts, out: TextIO) -> None:
    bus = salt.utils.event.get_master_event(opts, opts["sock_dir"], listen=False)
    while not bus.connect_pub(timeout=1):
        pass
    # Being connected does not yet mean being served; hearing oneself does.
    while True:
        bus.fire_event({}, "lab/ready")
        if bus.get_event(wait=0.2, tag="lab/ready") is not None:
            break
    send(out, {"tag": "ready"})
    while True:
        event = bus.get_event(wait=60, full=True)
        if event and event["tag"] != "lab/ready":
            send(out, event)


def accepts(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def await_worker(opts: Opts) -> None:
    # On tcp, 3008's router can hang for good if it is sent a request before the worker listens.
    while opts["transport"] == "tcp" and not all(map(accepts, Path(opts["sock_dir"]).glob("workers-*.ipc"))):
        time.sleep(0.05)
    host = salt.utils.network.ip_bracket(opts["interface"])
    uri = f"tcp://{host}:{opts['ret_port']}"
    with salt.channel.client.ReqChannel.factory(opts, crypt="clear", master_uri=uri) as channel:
        channel.send({"cmd": "ping"}, tries=30, timeout=3)


def publish(opts: Opts, out: TextIO) -> None:
    client = salt.client.LocalClient(mopts=opts)
    runners = functools.cache(lambda: importlib.import_module("salt.runner").RunnerClient(opts).functions)
    await_worker(opts)
    send(out, {"jid": "ready"})
    for line in sys.stdin:
        job = json.loads(line)
        try:
            if "runner" in job:
                send(out, {"return": runners()[job["runner"]](*job["arg"] or [])})
                continue
            sent = client.pub(job["tgt"], job["fun"], job["arg"] or [], job["tgt_type"], timeout=60)
            if not sent or not sent["jid"]:
                raise LookupError("the master published nothing: no key matches the target")
            send(out, {"jid": sent["jid"]})
        except Exception as error:
            send(out, {"error": f"{type(error).__name__}: {error}"})


def main() -> None:
    opts = salt.config.client_config(sys.argv[1])
    sys.stdin.readline()
    # Two processes, because Salt's blocking clients each run an event loop.
    if os.fork() == 0:
        os.close(3)
        watch(opts, os.fdopen(4, "w"))
    else:
        os.close(4)
        publish(opts, os.fdopen(3, "w"))
