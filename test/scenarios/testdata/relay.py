"""An execution module that counts its calls, and an engine that types jobs."""

import json
import pathlib
import time
from typing import Any

import salt.client

# Salt's loader provides this.
__opts__: dict[str, Any]


def tally(path: str, what: str, pause: float = 0) -> str:
    """Add a line to a file, and return the id of the daemon that did."""
    who = str(__opts__["id"]).removesuffix("_master")
    with open(path, "a", encoding="utf-8") as file:
        file.write(f"{what} {who}\n")
    time.sleep(pause)
    return who


def start(runs: str, log: str, order: str) -> None:
    """
    Run one job after another, waiting for each as the salt command does. The file order has the name of the loop and
    the seconds between two jobs. While there is no such file, nothing runs and the file order.idle exists.
    """
    with salt.client.LocalClient(mopts=dict(__opts__)) as client, open(log, "a", encoding="utf-8", buffering=1) as out:
        number, ended, idle = 0, 0.0, pathlib.Path(f"{order}.idle")
        while True:
            time.sleep(0.05)
            try:
                name, pause = pathlib.Path(order).read_text(encoding="utf-8").split()
            except FileNotFoundError:
                idle.touch()
                continue
            idle.unlink(missing_ok=True)
            if (began := time.time()) - ended >= float(pause):
                number += 1
                shown = client.cmd("web*", "relay.tally", [runs, what := f"{name}-{number}", number % 3 * 0.3])
                ended = time.time()
                out.write(json.dumps({"job": what, "began": began, "ended": ended, "shown": shown}) + "\n")
