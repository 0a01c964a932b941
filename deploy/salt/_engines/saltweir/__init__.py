"""
Link this master to saltweir.

The engine fires ``salt/presence/change`` and ``salt/presence/present`` as Salt
does, so leave ``presence_events`` off, and ``saltweir/master/changed``. With a
link key it also mirrors the other masters, relays jobs to and from them, and
tells saltweir of jobs and drift.

.. code-block:: yaml

    engines:
      - saltweir: {}
    saltweir:
      link_key_file: /etc/salt/saltweir-link.key
"""

from collections.abc import Callable, Mapping
from typing import Any

__opts__: dict[str, Any]
__runners__: Mapping[str, Callable[..., Any]]


def __virtual__() -> bool:
    """The master's first process loads this before it forks its workers and reactor: the one chance to tap them."""
    own = __opts__.get("saltweir")
    if isinstance(own, dict) and own.get("link_key_file") and own.get("relay", True):
        from . import reactor, tap

        tap.install()
        reactor.install()
    return True


def start(poll: float = 1, interval: float = 60) -> None:
    """
    Run the engine.

    poll
        Seconds between two looks at saltweir's journal.

    interval
        Seconds between two ``salt/presence/present`` events.
    """
    # Salt's loader reloads, in the order of their names, whatever a package has imported by the time it is loaded.
    from . import presence
    from .role import Role

    role = Role()
    if (__opts__.get("saltweir") or {}).get("link_key_file"):
        from . import link

        link.start(dict(__opts__), role)
    presence.follow(__opts__, __runners__, poll, interval, role)
