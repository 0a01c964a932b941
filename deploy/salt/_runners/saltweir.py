"""
Ask saltweir which minions are connected, and whether failover will work. Ask
its engine whether this master is active, and settle keys that masters dispute.

Behind any proxy ``manage.present`` finds nobody, because it goes by address.

Name saltweir's admin port in the master's config:

.. code-block:: yaml

    saltweir:
      url: http://127.0.0.1:4580
      timeout: 10
      # If the admin port has a web config with basic auth:
      username: salt
      password: secret
"""

import base64
import http.client
import json
import logging
import os
import socket
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterable
from typing import Any

import salt.key
from salt.exceptions import CommandExecutionError

log = logging.getLogger(__name__)

__opts__: dict[str, Any]

_PAGE = 5000


def _get(route: str, **query: Any) -> dict[str, Any]:
    settings = __opts__.get("saltweir") or {}
    base = str(settings.get("url", "http://127.0.0.1:4580")).rstrip("/")
    if "@" in base:
        raise CommandExecutionError(
            "saltweir:url holds a password; set saltweir:username and saltweir:password instead"
        )
    url = f"{base}/api/v1/{route}"
    given = {name: value for name, value in query.items() if value is not None}
    if given:
        url += "?" + urllib.parse.urlencode(given)
    # A master's http_proxy is for the internet, and could not reach an admin port.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(url)
    if "username" in settings:
        login = f"{settings['username']}:{settings.get('password', '')}".encode()
        request.add_unredirected_header("Authorization", "Basic " + base64.b64encode(login).decode())
    try:
        with opener.open(request, timeout=float(settings.get("timeout", 10))) as response:
            answer: dict[str, Any] = json.load(response)
            return answer
    except urllib.error.HTTPError as error:
        reason = error.read(500).decode(errors="replace").strip()
        raise CommandExecutionError(f"{url} answered {error.code}: {reason}") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise CommandExecutionError(
            f"saltweir did not answer at {base} ({error}); "
            "set saltweir:url in the master's config to its admin port"
        ) from None


def _ask_engine(**question: Any) -> dict[str, Any]:
    body = json.dumps(question).encode()
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(60)
            connection.connect(os.path.join(__opts__["sock_dir"], "saltweir.ipc"))
            connection.sendall(len(body).to_bytes(4, "big") + body)
            with connection.makefile("rb") as stream:
                answer: dict[str, Any] = json.loads(stream.read(int.from_bytes(stream.read(4), "big")))
    except (OSError, ValueError) as error:
        raise CommandExecutionError(
            f"the saltweir engine did not answer ({error}); it needs a running master with "
            "saltweir:link_key_file in its config, and the master's log says why it has not started"
        ) from None
    if "error" in answer:
        raise CommandExecutionError(answer["error"])
    return answer


def _roster(**query: Any) -> tuple[list[dict[str, Any]], dict[str, int]]:
    rows: list[dict[str, Any]] = []
    after = None
    while True:
        page = _get("minions", limit=_PAGE, after=after, **query)
        rows += page["minions"]
        after = page.get("next")
        if after is None:
            return rows, page["counts"]


def _warn_of_strangers(counts: dict[str, int]) -> None:
    if strangers := counts["unverified"] + counts["unnamed"]:
        log.warning(
            "saltweir cannot name %d connected subscriber(s), so this list may be wrong for them: "
            "they use tcp, or have not yet authenticated through it",
            strangers,
        )


def _within(ids: Iterable[str], subset: str | list[str] | None) -> list[str]:
    if subset is None:
        return sorted(ids)
    return sorted(set(ids) & set(subset.split(",") if isinstance(subset, str) else subset))


def present(
    subset: str | list[str] | None = None, show_ip: bool = False
) -> list[str] | dict[str, str]:
    """
    List the minions that are connected, as ``manage.present`` does.

    subset
        Consider only these ids.

    show_ip
        Map each id to its address.

    CLI Example:

    .. code-block:: bash

        salt-run saltweir.present
    """
    rows, counts = _roster(state="present")
    _warn_of_strangers(counts)
    addresses = {row["id"]: row["address"] for row in rows}
    ids = _within(addresses, subset)
    return {minion: addresses[minion] for minion in ids} if show_ip else ids


def not_present(subset: str | list[str] | None = None) -> list[str]:
    """
    List this master's accepted minions that are not connected, as
    ``manage.not_present`` does. One whose presence cannot be known is left out.

    CLI Example:

    .. code-block:: bash

        salt-run saltweir.not_present
    """
    rows, counts = _roster()
    _warn_of_strangers(counts)
    with salt.key.get_key(__opts__) as keys:
        accepted = set(keys.list_keys()[keys.ACC])
    return _within(accepted - {row["id"] for row in rows if row["present"] is not False}, subset)


def minions(glob: str | None = None, state: str | None = None) -> list[dict[str, Any]]:
    """
    Return the roster's rows. ``state`` is ``present``, ``absent`` or ``unknown``.

    CLI Example:

    .. code-block:: bash

        salt-run saltweir.minions 'web*' state=absent
    """
    return _roster(id=glob, state=state)[0]


def events(after: int = 0, limit: int = 1000) -> dict[str, Any]:
    """
    Return the journal's events whose number is above ``after``.

    CLI Example:

    .. code-block:: bash

        salt-run saltweir.events
    """
    return _get("events", after=after, limit=limit)


def status() -> dict[str, Any]:
    """
    Return saltweir's findings, pools and masters.

    CLI Example:

    .. code-block:: bash

        salt-run saltweir.status
    """
    return _get("status")


def readiness() -> dict[str, Any]:
    """
    Return, for each standby, whether minions would take its key and which of
    them it would not accept.

    CLI Example:

    .. code-block:: bash

        salt-run saltweir.readiness
    """
    return _get("readiness")


def active() -> bool:
    """
    Return whether this master is the active one. It is true on one master at a
    time, so a job that every master schedules can run once. It needs the link.

    CLI Example:

    .. code-block:: bash

        salt-run saltweir.active
    """
    answer = _ask_engine(type="link")["active"]
    if answer is None:
        raise CommandExecutionError("no saltweir is linked to this master now; run `saltweir doctor` on its host")
    return bool(answer)


def link() -> dict[str, Any]:
    """
    Return what this master mirrors, how far it is behind each of the others,
    and what keeps its engine from its work.

    CLI Example:

    .. code-block:: bash

        salt-run saltweir.link
    """
    return _ask_engine(type="link")


def disputes() -> dict[str, str]:
    """
    Map each id whose key waits for an operator to the cause: ``conflict`` or
    ``mass_deletion``.

    CLI Example:

    .. code-block:: bash

        salt-run saltweir.disputes
    """
    return dict(_ask_engine(type="disputes")["keys"])


def settle(glob: str) -> dict[str, str]:
    """
    Make every master hold the disputed keys that match as this master does, and
    return how that is. A key that this master lacks is deleted everywhere.

    CLI Example:

    .. code-block:: bash

        salt-run saltweir.settle 'web*'
    """
    settled = dict(_ask_engine(type="settle", glob=str(glob))["keys"])
    if not settled:
        raise CommandExecutionError(f"no disputed key matches {glob!r}; `salt-run saltweir.disputes` lists them")
    return settled
