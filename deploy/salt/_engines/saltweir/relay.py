"""
Lets this master command minions that are on others, and the others its own. One thread does all of it, and the rest
give it work: the tap, the bus, and the tunnels. dispatch.py decides.
"""

import collections
import functools
import math
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

import salt.utils.event
import salt.utils.jid

from . import answers, claims, dispatch, reactor, shape, tap
from .dispatch import Announce, Expired, Load, Publish, StillWaiting
from .jobstore import Returner
from .mirror import Mirror
from .peers import EVERYONE, Note, Peers, Word
from .problems import Problems
from .publisher import Publisher
from .reactions import Reactions
from .role import Place, Role
from .settings import Settings
from .summaries import Summaries

_MOST_ORIGINS, _MOST_WORK = 100_000, 100_000
_BUSY_TICK, _IDLE_TICK, _LOOK_EVERY = 0.1, 1.0, 1.0
# A link that has been down for longer is taken to stay down, and jobs are left to Salt.
_LINK_GRACE = 10.0
# So long after another master's job, the bus is read without a pause.
_HURRY = 5.0
# What saltweir delivers of a master that takes over, and how late this master may hear that it has.
_REPLAY, _LAG = 5.0, 1.0
# An orchestration that is killed fires no event, so one is taken to have ended after this long.
_ORCHESTRATION, _MOST_ORCHESTRATIONS = 6 * 3600.0, 1000
_ORCHESTRATE = "runner.state.orch", "runner.state.sls"


class Relay:
    def __init__(
        self,
        opts: dict[str, Any],
        own: Settings,
        run: str,
        role: Role,
        store: Returner,
        mirror: Mirror,
        summaries: Summaries,
        problems: Problems,
    ) -> None:
        self._opts, self._run, self._role, self._store, self._mirror = opts, run, role, store, mirror
        self._summaries, self._problems, self._max_age = summaries, problems, own.relay_max_age
        self._has_own_cache = opts["master_job_cache"] == "local_cache" or "jobs" in own.mirror
        sees_restarts = opts["minion_data_cache"] and opts["minion_data_cache_events"]
        replays = opts["transport"] != "tcp" or opts["saltweir"].get("share_keys")
        rules = dispatch.Rules(
            own.relay_max_age,
            once=opts["order_masters"] or not sees_restarts,
            replay=_LAG + _REPLAY * bool(replays),
            slow_lists=opts["transport"] == "tcp",
        )
        self._dispatch = dispatch.Dispatch(run, rules, lambda: str(salt.utils.jid.gen_jid(opts)))
        self.peers = Peers(self._dispatch.jids, self._take)
        self.reactions = Reactions(opts, reactor.boot(opts))
        self.hurry = threading.Event()  # another master waits for what the bus will say
        self._work: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._origins: collections.OrderedDict[str, str] = collections.OrderedDict()  # masters, by jid
        self._started: set[str] = set()  # minions that have fired their start event since their last auth
        self._servers: dict[str, Word] = {}
        self._orchestrations: dict[str, float] = {}  # when each began, by jid
        self._orchestrators: list[str] = []  # other masters
        self._overrun = False
        self._stored: set[str] = set()  # JID/MINION of awaited returns that are in the job cache
        self._asked: dict[str, float] = {}  # those that a master is asked to release, and until when it may answer
        self._linked = self._looked = self._relayed = time.monotonic()
        role.on_change(lambda: self._later(self._locate))

    def _later(self, work: Callable[..., object], *args: Any) -> None:
        if self._work.qsize() < _MOST_WORK:
            self._work.put(functools.partial(work, *args))
        else:
            self._overrun = True

    def typed(self, at: float, load: Load, record: Load) -> None:
        # The syndic of each master passes on every job from above. It names the job's user, and has none of its own.
        extra = record.get("kwargs", {})
        if ("user" not in extra or "token" in extra or "eauth" in extra) and shape.is_jid(load["jid"]):
            self._later(self._typed, at, load, record)

    def is_copy(self, data: dict[str, Any]) -> bool:
        return answers.is_copy(data, self._run)

    def read(self, tag: str, data: dict[str, Any]) -> None:
        """Take an event of this master's bus."""
        if (data.get("cmd") == "_minion_event" or tag.startswith("salt/beacon/")) and not tag.startswith("salt/job/"):
            for master in self._orchestrators:
                self.peers.send(master, Note("event", tag, tap.pack(data)))
        match tag.split("/"):
            case ["salt", "run", jid, "new"] if str(data.get("fun")).startswith(_ORCHESTRATE):
                self._later(self._orchestrating, jid)
            case ["salt", "run", jid, "ret"]:
                self._later(self._orchestrations.pop, jid, None)
            case [*_, "salt", "reactors", "manage", "add" | "delete" | "set_leader"]:
                self._later(self.reactions.managed, data)
            case ["salt", "job", _, "new" | "publish"]:
                pass
            case ["salt", "job", jid, _, *_] | ["syndic", _, "salt", "job", jid, *_] | ["syndic", _, jid]:
                origin = self._origins.get(jid, "")
                until = self.reactions.offer(tag, data, self._word(origin))
                if origin:
                    self.peers.send(origin, Note("event", tag, tap.pack(data), until))
                self._later(self._returned, tag, data, self._run)
            # A minion that restarts asks for its pillar between its auth and its start event, and before any job.
            case ["salt", "auth"] if isinstance(data.get("id"), str):
                self._started.discard(data["id"])
            case ["salt", "minion", minion, "start"] if self._opts["auth_events"] and len(self._started) < _MOST_WORK:
                self._started.add(minion)
            case ["minion", "refresh", minion] if minion not in self._started:
                self.peers.send(EVERYONE, Note("restart", minion))
                self._later(self._dispatch.restarted, minion)

    def _word(self, run: str) -> Word:
        return self.peers.words().get(run, Word())

    def _take(self, run: str, notes: list[Note]) -> None:
        for note in notes:
            if note.kind == "taken":  # The reactor waits for this.
                self.reactions.release(note.name)
            elif note.kind in ("job", "earlier job"):
                self._origins[note.name] = run
                if len(self._origins) > _MOST_ORIGINS:
                    self._origins.popitem(last=False)
            self._later(self._heard, run, note)
        self._later(self._locate)

    def run(self) -> None:
        """Run until the bus fails."""
        opts = self._opts
        self._publisher = Publisher(opts, self._store if self._has_own_cache else None)
        with salt.utils.event.get_master_event(opts, opts["sock_dir"], listen=False) as bus:
            self._answers = answers.Answers(bus, self._run, self._max_age)
            while True:
                try:
                    work = [self._work.get(timeout=_BUSY_TICK if self._dispatch.is_busy() else _IDLE_TICK)]
                except queue.Empty:
                    work = []
                work += [self._work.get() for _ in range(min(self._work.qsize(), 200))]
                if self._overrun:
                    self._overrun = False
                    self._skipped(Word())
                for step in *work, self._locate, self._step:
                    with self._problems.watch("relay a job"):
                        step()

    def _locate(self) -> None:
        now, place, words = time.monotonic(), self._role.place(), self.peers.words()
        serves, landing, servers = place or Place(False, False)
        orchestrates = now - max(self._orchestrations.values(), default=-math.inf) < _ORCHESTRATION
        active = bool(self._role.active())
        self.peers.say(own := Word(self._opts["id"], active, serves, landing, orchestrates, self.reactions.digest))
        self._orchestrators = [run for run, word in words.items() if word.orchestrates]
        self._role.another_is_active = any(word.active for word in words.values())
        if lost := [word for run, word in self._servers.items() if run != self._run and run not in words]:
            self.reactions.lost(lost)
            self._dispatch.lost(now)
        serving = {run: word for run, word in {**words, self._run: own}.items() if word.serves}
        self._servers, self._linked = serving, now if place else self._linked
        landing = any(word.landing for word in serving.values())
        self._dispatch.locate(dispatch.Fleet(frozenset(serving), landing, bool(place), len(serving) < servers), now)
        if not serves:
            self._started.clear()

    def _orchestrating(self, jid: str) -> None:
        self._orchestrations[jid] = time.monotonic()
        if len(self._orchestrations) > _MOST_ORCHESTRATIONS:
            del self._orchestrations[next(iter(self._orchestrations))]

    def _typed(self, at: float, load: Load, record: Load) -> None:
        self._locate()
        now = time.monotonic()
        # saltweir gives a lane's master no place, since that has every minion itself.
        if self._role.place() or self._role.active() is None and now - self._linked < _LINK_GRACE:
            self._dispatch.typed(at, load, record, now, is_limited(self._opts, record))

    def _heard(self, run: str, note: Note) -> None:
        match note.kind:
            case "job":
                self._dispatch.typed_elsewhere()
                if time.monotonic() < note.until:
                    self.reactions.announced(note.name, self._word(run))
            case "publish":
                load, record, limited = tap.unpack(note.body)
                if self._publish(Publish(self._run, load, record, note.until, limited)):
                    self.peers.send(run, Note("published", note.name))
            case "published":
                self._dispatch.published(note.name, run)
            case "restart":
                self._dispatch.restarted(note.name)
            case "gap":
                self._skipped(self._word(run))
            case "release":
                self.peers.send(run, Note("released" if self.reactions.release(note.name) else "reacted", note.name))
            case "released" | "reacted":
                if (reacts := note.kind == "released" and self.reactions.take(note.name)) or note.name in self._asked:
                    self._fire_stored(note.name, reacts)
            case "event":
                self._copy(note.name, tap.unpack(note.body), run, note.until)

    def _skipped(self, master: Word) -> None:
        self.reactions.lost([master])
        self._dispatch.skipped(time.monotonic())

    def _copy(self, tag: str, data: dict[str, Any], by: str, until: float) -> None:
        if (name := claims.name(tag, data)) in self._asked:  # The answer will fire it.
            return
        offered = name if self.reactions.digest and time.monotonic() < until else ""
        if self._returned(tag, data, by):
            self._answers.copy(tag, data, self._word(by).name, reacts=bool(offered) and self.reactions.take(offered))
        if offered:
            self.peers.send(by, Note("taken", offered))

    def _returned(self, tag: str, data: dict[str, Any], by: str) -> bool:
        match tag.split("/"):
            case ["salt", "job", jid, "ret", minion] if data.get("cmd") != "_minion_event":
                self._asked.pop(f"{jid}/{minion}", None)
                return self._dispatch.returned(jid, minion, by, data.get("return"))
        return True

    def _publish(self, job: Publish) -> bool:
        with self._problems.watch("store another master's job"):
            self._publisher.save(job.record)
            # No event tells of a probe, so the mirror would pass for caught up without it.
            self._mirror.hint("jobs", [f"{job.record['jid']}/"])
        load = self._publisher.confined(job.load, job.record["Minions"]) if job.limited else job.load
        if (now := time.monotonic()) >= job.until or not load:
            return False
        self._relayed = now
        self.hurry.set()
        self._publisher.publish(load)
        self._summaries.relayed(load["jid"])
        return True

    def _step(self) -> None:
        now = time.monotonic()
        for action in self._dispatch.step(now):
            with self._problems.watch("relay a job"):
                self._act(action)
        if now - self._relayed > _HURRY:
            self.hurry.clear()
        if now - self._looked >= _LOOK_EVERY:
            self._recover(self._dispatch.missed(now))
            self._looked = time.monotonic() + 10 * (time.monotonic() - now)

    def _act(self, action: dispatch.Action) -> None:
        match action:
            case Announce(jid):
                self.peers.send(EVERYONE, Note("job", jid, until=time.monotonic() + dispatch.TRIAL))
            case Publish(by, load, record, until, limited) if by != self._run:
                self.reactions.handed(load["jid"])
                self.peers.send(by, Note("publish", load["jid"], tap.pack([load, record, limited]), until))
            case Publish(by, load):
                if self._publish(action):
                    self._dispatch.published(load["jid"], by)
            case StillWaiting():
                self._answers.still_waiting(action)
            case Expired(load, unheard=unheard):
                if unheard:
                    self._summaries.expired(load["jid"])
                self._answers.expired(action)

    def _recover(self, missed: dict[str, set[str]]) -> None:
        """Fire the returns that the mirror has brought. Each waits one turn, since its own event may be on its way."""
        before, witness, now = self._stored, self.reactions.witness(self.peers.words()), time.monotonic()
        self._stored = {f"{jid}/{m}" for jid, minions in missed.items() for m in self._store.returned(jid, minions)}
        for name in sorted((self._stored & before) - self._asked.keys()):
            self._asked[name] = now + dispatch.TRIAL if witness else now
            if witness:
                self.peers.send(witness, Note("release", name))
        for name in [name for name, until in self._asked.items() if until <= now]:
            self._fire_stored(name, reacts=False)

    def _fire_stored(self, name: str, reacts: bool) -> None:
        self._asked.pop(name, None)
        jid, minion = name.split("/")
        load, result = self._store.load(jid), self._store.result(jid, minion)
        self._dispatch.returned(jid, minion, "", None)
        self._answers.returned({"jid": jid, **load}, minion, {"cmd": "_return", **result}, reacts)


def is_limited(opts: dict[str, Any], record: Load) -> bool:
    """Return whether a job's user may lack the right to some minions. A minion that publishes gives its id."""
    # A top master does not know its syndics' minions, and leaves the check to the masters below.
    if opts["order_masters"]:
        return False
    by_acl = bool(opts["publisher_acl"]) and record.get("user") not in ("root", opts["user"])
    return by_acl or not {"token", "eauth", "id"}.isdisjoint(record.get("kwargs", {}))
