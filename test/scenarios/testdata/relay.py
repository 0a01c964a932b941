"""An execution module that counts its calls, and a runner that types jobs."""

import json
import os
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


def loop(name: str, runs: str, log: str, stop: str) -> None:
    """Run one job after another until a file exists, waiting for each as the salt command does."""
    with salt.client.LocalClient(mopts=__opts__) as client, open(log, "a", encoding="utf-8", buffering=1) as out:
        number = 0
        while not os.path.exists(stop):
            number += 1
            what, began = f"{name}-{number}", time.time()
            shown = client.cmd("web*", "relay.tally", [runs, what, number % 3 * 0.3])
            out.write(json.dumps({"job": what, "began": began, "ended": time.time(), "shown": shown}) + "\n")
            time.sleep(0.3)
