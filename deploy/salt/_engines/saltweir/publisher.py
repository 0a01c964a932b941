"""Publishes another master's job as this master's workers publish their own, but with no event."""

import asyncio
from typing import Any

import salt.payload
import salt.transport
import salt.utils.channel
import salt.utils.minions
import salt.version

from .dispatch import Load, narrowed
from .jobstore import Returner


class Publisher:
    """Only the thread that made it may use it. The master's publish daemon encrypts each job, and numbers it."""

    def __init__(self, opts: dict[str, Any], store: Returner | None) -> None:
        """store is None if the masters share a job cache."""
        self._store = store
        self._transports = [salt.transport.publish_server(o) for _, o in salt.utils.channel.iter_transport_opts(opts)]
        self._loop = asyncio.new_event_loop()
        self._targets = salt.utils.minions.CkMinions(opts)

    def confined(self, load: Load, allowed: list[str]) -> Load | None:
        """
        Return a load that reaches none but the allowed minions, if there is one. The other master has checked its
        user's rights against those that it took the target to match, and it may lack a key or have older grains.
        """
        # From 3008 the function decides whether resources count.
        function = {"fun": load["fun"]} if salt.version.__saltstack_version__.major >= 3008 else {}
        found = self._targets.check_minions(load["tgt"], load["tgt_type"], load.get("delimiter", ":"), **function)
        return load if set(found["minions"]) <= set(allowed) else narrowed(load, sorted(allowed))

    def save(self, record: Load) -> None:
        """A master would take the first return of a job that it does not know for its load, and fail on the next."""
        if self._store:
            self._store.prepare(record["jid"], nocache=bool(record.get("kwargs", {}).get("nocache")))
            if not self._store.load(record["jid"]):
                self._store.save_load(record["jid"], dict(record))

    def publish(self, load: Load) -> None:
        for transport in self._transports:
            if salt.version.__saltstack_version__.major < 3007:
                transport.publish(load)
            else:
                self._loop.run_until_complete(transport.publish(salt.payload.dumps(load)))
