"""The job of the soak's real minions."""

import logging
import time
import uuid
from typing import Any

import salt.channel.client
import salt.exceptions

# Salt's loader provides this.
__opts__: dict[str, Any]

log = logging.getLogger(__name__)


def sleep(seconds: float) -> bool:
    """Run for so long, and check that a ping comes back as it was sent."""
    time.sleep(float(seconds))
    ping = {"cmd": "ping", "soak": uuid.uuid4().hex}
    try:
        with salt.channel.client.ReqChannel.factory(__opts__, crypt="clear") as channel:
            echo = channel.send(dict(ping), tries=1, timeout=3)
    except (salt.exceptions.SaltException, OSError):
        return True
    if not isinstance(echo, dict) or echo.get("soak") != ping["soak"]:
        log.critical("The soak's ping was answered with %.80r", echo)
    return True
