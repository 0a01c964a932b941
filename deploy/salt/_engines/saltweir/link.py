"""The wiring of the link. Each part has a thread, and begins again if it fails."""

import functools
import hashlib
import logging
import os
import secrets
import threading
import time
from collections.abc import Callable
from typing import Any

import salt.crypt
import salt.utils.job
import salt.version

from . import datastore, internals, jobstore, keystore, server, settings, sharing, tap, tls, wire
from .bus import Bus
from .control import State
from .drift import Drift
from .feed import Feed
from .inventory import Inventory
from .jobs import Jobs
from .kept import Kept
from .keys import Keys
from .kind import Announce, Kind
from .minion_data import MinionData
from .mirror import Change, Mirror
from .peers import TOPIC
from .problems import Problems
from .relay import Relay
from .role import Role
from .sources import Sources
from .subscribers import Subscribers
from .summaries import Summaries
from .table import Table
from .tunnel import Topic, Tunnels

log = logging.getLogger(__name__)

_RETRY = 2.0
# An inventory is followed by at least this many times the CPU that it took, before the next.
_INVENTORY_REST = 200


def start(opts: dict[str, Any], role: Role) -> None:
    """Return at once. Whatever goes wrong with the link, the master and presence go on."""
    try:
        own = settings.read(opts)
    except ValueError as error:
        log.error("The saltweir link is off: %s", error)
        return
    problems = Problems()
    _keep_running(problems, "start the link", lambda: _Link(opts, own, role, problems).run())


def _keep_running(problems: Problems, work: str, run: Callable[[], None]) -> None:
    """Call run in a thread, again and again until it returns."""

    def loop() -> None:
        while True:
            with problems.watch(work):
                return run()
            time.sleep(_RETRY)

    threading.Thread(target=loop, name=work, daemon=True).start()


class _Link:
    def __init__(self, opts: dict[str, Any], own: settings.Settings, role: Role, problems: Problems) -> None:
        self._opts, self._own, self._problems = opts, own, problems
        self._master_keys = salt.crypt.MasterKeys(opts)
        self._key_store, self._job_store = keystore.of(opts), jobstore.of(opts)
        self._changes: Feed[Change] = Feed(100_000)
        self._summaries = Summaries()
        sources = Sources()
        shared = self._open_sharing(sources) if own.share_keys else None
        self._keys, kinds = self._open_kinds()
        # Salt fires no event for the mine, and can be told to fire none for grains and pillar.
        unannounced = ("mine",) if opts.get("minion_data_cache_events") else datastore.KINDS
        run = secrets.token_hex(8)
        relays = own.relay and tap.is_installed()
        mirror = Mirror(kinds, self._changes, problems)
        self._relay = (
            Relay(opts, own, run, role, self._job_store, mirror, self._summaries, problems) if relays else None
        )
        self._state = State(
            run=run,
            mirror=mirror,
            summaries=self._summaries,
            sources=sources,
            drift=Drift(),
            role=role,
            disputes=self._keys.disputes.copy if "keys" in own.mirror else dict,
            unannounced=unannounced,
            relays_with=self._relay.peers.addresses if self._relay else None,
            sharing=shared,
        )

    def _open_sharing(self, sources: Sources) -> sharing.Sharing | sharing.Unshared:
        try:
            return sharing.Sharing(
                self._opts,
                internals.check(self._opts, self._own.mirror),
                self._key_store,
                self._summaries.key_changes.head,
                lambda minion: self._keys.accepts(minion),
                sources.has_caught_up,
            )
        except internals.Unfit as unfit:
            why = str(unfit)
        except OSError as error:
            why = f"it cannot use its cachedir ({error.strerror}); mend that, and restart salt-master"
        log.warning("The saltweir engine shares no keys: %s", why)
        return sharing.Unshared(why)

    def _open_kinds(self) -> tuple[Keys, dict[str, Kind]]:
        opts, own, problems = self._opts, self._own, self._problems
        cache = os.path.join(opts["cachedir"], "saltweir", "mirror")
        # The ledger shares the keys' fate. Its name keeps masters apart whose pki_dir is a copy, or shared.
        name = hashlib.sha256(f"{opts['id']} {opts['interface']} {opts['ret_port']}".encode()).hexdigest()[:16]
        ledger = Table(os.path.join(opts["pki_dir"], "saltweir", f"{name}.db"))
        keys = Keys(
            self._key_store,
            ledger,
            self._announcer("keys"),
            self._summaries,
            problems,
            own,
            cache_is_new=not os.path.isdir(cache),
        )
        # Keys are followed even if they are not mirrored: saltweir is told of them, and they say whose data counts.
        kinds: dict[str, Kind] = {"keys": keys}
        lock = threading.Lock()
        followed = set(own.mirror)
        if followed & {"grains", "pillar"} and not datastore.SINCE_3008:
            followed |= {"grains", "pillar"}  # They share a file, so a copy of the one makes the other look new.
        for kind in filter(followed.__contains__, datastore.KINDS):
            store, index = datastore.of(opts, kind), Table(os.path.join(cache, f"{kind}.db"))
            kinds[kind] = MinionData(kind, store, index, keys, self._announcer(kind), problems, lock)
        if "jobs" in own.mirror:
            keep = salt.utils.job.get_keep_jobs_seconds(opts)
            kinds["jobs"] = Jobs(self._job_store, keep, self._announcer("jobs"), problems)
        os.makedirs(cache, mode=0o700, exist_ok=True)
        return keys, kinds

    def _announcer(self, kind: str) -> Announce:
        return lambda name, version: self._changes.add((kind, name, version))

    def run(self) -> None:
        opts, own, state = self._opts, self._own, self._state
        kept = Kept(opts, self._job_store.returned)
        tunnels = Tunnels(state.run, own.mirror, state.mirror, state.drift)
        topics: dict[str, Topic] = {TOPIC: self._relay.peers} if self._relay else {}
        vouch = Subscribers(opts, self._seal, self._key_store.read).vouch
        if isinstance(state.sharing, sharing.Sharing):
            topics[sharing.TOPIC] = state.sharing
            _keep_running(self._problems, "share keys", state.sharing.run)
        port = server.LinkPort(own.link_key_file, self._seal, self._hello(), state, tunnels, kept.judge, vouch, topics)
        runners = server.RunnerSocket(state, list(own.mirror), self._keys.settle)
        bus = Bus(opts, state.mirror, self._summaries, self._keys, kept, state.role, self._relay)
        listening = threading.Event()

        def sweep() -> None:
            listening.wait()  # A change between the first sweep and the first event would wait for the second sweep.
            state.mirror.sweep(self._key_store.stirred)

        keep = functools.partial(_keep_running, self._problems)
        keep("read the event bus", lambda: bus.follow(listening.set))
        keep("say whether this master is active", bus.announce)
        keep("go through this master's state", sweep)
        keep("follow this master's changes", state.mirror.follow_hints)
        keep(
            f"listen on port {own.link_port}",
            lambda: server.accept(server.listen_tcp(opts["interface"], own.link_port), port.handle),
        )
        keep(
            "listen for runners",
            lambda: server.accept(server.listen_unix(os.path.join(opts["sock_dir"], "saltweir.ipc")), runners.handle),
        )
        if relay := self._relay:
            keep("relay jobs", relay.run)
            keep("hear of this master's jobs", lambda: tap.follow(server.listen_unix(tap.path(opts)), relay.typed))
            keep("forget who has reacted to old jobs", relay.reactions.tidy)
        elif own.relay:
            keep("relay jobs", tap.explain_absence)
        if own.drift:
            keep("compare with the other masters", self._take_inventories)

    def _hello(self) -> wire.Message:
        opts = self._opts
        return {
            "run": self._state.run,
            "salt": salt.version.__version__,
            "publish_port": int(opts["publish_port"]),
            "ret_port": int(opts["ret_port"]),
            "public_key": self._master_keys.get_pub_str(),
            "mirrors": self._own.mirror,
            "accepts_any": bool(opts["auto_accept"] or opts["open_mode"]),
            "signs_key": bool(opts["master_sign_pubkey"]),
            "minimum_auth_version": int(opts.get("minimum_auth_version", 0)),
            "fips": bool(opts.get("fips_mode")),
        }

    def _seal(self) -> list[bytes]:
        """Return the secrets that masters share and saltweir lacks."""
        if not self._own.seal_key_file:
            numbers = self._master_keys.key.key.private_numbers()
            return [str(sorted([numbers.p, numbers.q])).encode()]
        keys = tls.read_keys(self._own.seal_key_file)
        if set(keys) & set(tls.read_keys(self._own.link_key_file)):
            raise ValueError("saltweir:seal_key_file holds the link key, which saltweir has too; give it its own")
        return keys

    def _take_inventories(self) -> None:
        inventory, secret = None, b""
        while True:
            began, listing = time.thread_time(), None
            with self._problems.watch("list what this master serves"):
                if (current := tls.derive(self._seal()[0], tls.SEAL, "drift", 32)) != secret or not inventory:
                    inventory, secret = Inventory(self._opts, current), current
                    inventory.take()  # It loads Salt's modules and reads every file, which no later one does.
                    began = time.thread_time()
                listing = inventory.take()
            self._state.drift.own(listing)
            time.sleep(max(self._own.drift_interval, (time.thread_time() - began) * _INVENTORY_REST))
