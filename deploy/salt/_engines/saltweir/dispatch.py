"""
Gets each job of this master to the minions, once. It does no I/O and reads no clock.

A job is held until some master serves minions, and is then handed to each that does. If those change just afterwards,
or minions are between masters, nobody knows who got it. The job is then owed to each minion that has not returned it,
and is sent again to one that answers a probe. A minion skips a jid among its last 100, so that is safe unless it has
restarted, or has had that many jobs since.
"""

import collections
import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any

FIND_JOB = "saltutil.find_job"
# So long after a publish, a change of master casts doubt on it. It is longer than saltweir takes to notice a lost host.
TRIAL = 5.0
# The salt command waits this long for the answers to a find_job, and then asks again or gives up.
_GATHER_JOB_TIMEOUT = 10.0
_PROBE_AFTER, _PROBE_EVERY, _RESEND_EVERY = 1.0, 2.0, 0.5
_PROBED_EACH_SECOND = 1000  # with Rules.slow_lists
_JID_QUEUE = 90
_MOST_JOBS, _RECENT = 2000, 120.0
_COMPOUND = {"grain": "G", "grain_pcre": "P", "pillar": "I", "pillar_pcre": "J", "ipcidr": "S"}

Load = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Fleet:
    """Where the minions are. Masters are named by the runs of their engines."""

    servers: frozenset[str] = frozenset()
    landing: bool = False  # some minions are between masters
    known: bool = False  # saltweir has said whether this master is among the servers
    partial: bool = False  # saltweir names more servers than can be heard


@dataclasses.dataclass
class Announce:
    """Have the other masters pass on what they hear of a job."""

    jid: str


@dataclasses.dataclass
class Publish:
    by: str
    load: Load
    record: Load
    until: float  # after which it must not be published
    limited: bool = False  # its user's rights hold for the minions of the record, and may not for others


@dataclasses.dataclass
class StillWaiting:
    """An answer to a find_job in a minion's name, without which the salt command would give the job up."""

    poll: str
    minion: str
    jid: str


@dataclasses.dataclass
class Expired:
    load: Load
    minions: list[str]
    sent: bool  # it may have reached them
    unheard: bool  # it may have reached nobody


Action = Announce | Publish | StillWaiting | Expired


@dataclasses.dataclass
class _Job:
    typed: float
    asked: float  # when it was typed, or last polled for
    awaited: set[str]
    poll: str = ""  # the jid of a find_job that has had no StillWaiting
    about: str = ""  # the job that this one, a find_job, asks about
    is_probe: bool = False


@dataclasses.dataclass
class _Delivery:
    """One publish. A batch can be several under one jid."""

    typed: float
    deadline: float
    load: Load
    record: Load
    limited: bool
    awaited: set[str]
    published_by: set[str] = dataclasses.field(default_factory=set)  # of its own accord
    sent: float | None = None
    number: int = 0  # how many jobs there had been when it was sent
    trial_ends: float | None = None
    unconfirmed: set[str] = dataclasses.field(default_factory=set)  # masters
    owed: set[str] = dataclasses.field(default_factory=set)
    restarted: set[str] = dataclasses.field(default_factory=set)
    probed: bool = False  # since it came to be owed
    heard: bool = False
    done: bool = False

    def doubt(self) -> None:
        """Whatever is on trial has failed. A find_job is let go, since its sender asks again."""
        if self.trial_ends is not None and self.load["fun"] != FIND_JOB:
            self.owed = set(self.awaited)
        self.trial_ends, self.probed, self.unconfirmed = None, False, set()


@dataclasses.dataclass(frozen=True)
class Rules:
    max_age: float
    # Where a second copy would not be skipped, a job is sent once and never again. A syndic skips none.
    once: bool
    # If this master gets the minions so soon after a job, saltweir may have delivered its own publish. The whole
    # job must not follow that, since a minion of Salt 3008 skips nothing on behalf of its resources.
    replay: float
    # A tcp master compares each minion of a list with each of its connections, which takes seconds for thousands.
    slow_lists: bool = False


class Dispatch:
    def __init__(self, me: str, rules: Rules, new_jid: Callable[[], str]) -> None:
        self._me, self._rules, self._new_jid = me, rules, new_jid
        self._fleet = Fleet()
        self._jobs: dict[str, _Job] = {}  # the one that was asked about last comes last
        self._deliveries: list[_Delivery] = []
        self._by_jid: dict[str, list[_Delivery]] = {}
        self._new: list[Action] = []
        self._polled: dict[str, _Job] = {}
        self._listening: dict[str, str] = {}  # minions that have just answered a probe, and through which master
        self._count, self._rest = 0, 0.0
        self._changed = self._moved = self._lost = self._probed = self._resent = -math.inf

    def jids(self) -> list[str]:
        """Any thread may call this."""
        return list(self._jobs.copy())

    def is_busy(self) -> bool:
        return bool(self._deliveries or self._polled)

    def typed(self, at: float, load: Load, record: Load, now: float, limited: bool = False) -> None:
        """This master has published a job, to whatever minions it has."""
        if now - at >= TRIAL and (at < self._changed or self._me in self._fleet.servers):
            # An engine that was held up cannot know what has become of the job, and so must not send it.
            if (at < self._changed or self._fleet.servers != {self._me}) and load["fun"] != FIND_JOB:
                self._new.append(Expired(load, sorted(record["Minions"]), sent=True, unheard=False))
            return
        for old in itertools.takewhile(lambda old: at - old.asked >= _RECENT, self._jobs.values()):
            old.awaited.clear()  # Even an emptied set keeps its room, which for a large fleet is half a megabyte.
        job = self._add(load["jid"], self._jobs.pop(load["jid"], _Job(at, at, set())))
        job.awaited, job.asked = job.awaited.union(record["Minions"]), at
        deadline = at + (_GATHER_JOB_TIMEOUT if load["fun"] == FIND_JOB else self._rules.max_age)
        self._deliveries.append(delivery := _Delivery(at, deadline, load, record, limited, set(record["Minions"])))
        self._by_jid.setdefault(load["jid"], []).append(delivery)
        if self._me in self._fleet.servers:
            delivery.published_by.add(self._me)
        elif not self._fleet.known or at < self._changed:  # It may have had minions then.
            delivery.sent, delivery.number, delivery.trial_ends = at, self._count, at
            delivery.doubt()
        if load["fun"] == FIND_JOB:
            job.about = str(next(iter(load["arg"]), "")) or "nothing"
            if polled := self._jobs.pop(job.about, None):
                if at - polled.asked >= _RECENT:
                    polled.awaited = set(record["Minions"])
                polled.poll, polled.asked = load["jid"], at
                self._jobs[job.about] = self._polled[job.about] = polled

    def _add(self, jid: str, job: _Job) -> _Job:
        self._jobs[jid], self._count = job, self._count + 1
        self._new.append(Announce(jid))
        if len(self._jobs) > _MOST_JOBS:
            del self._jobs[next(iter(self._jobs))]
        return job

    def typed_elsewhere(self) -> None:
        self._count += 1

    def published(self, jid: str, by: str) -> None:
        for delivery in self._by_jid.get(jid, []):
            delivery.unconfirmed.discard(by)

    def returned(self, jid: str, minion: str, by: str, value: Any) -> bool:
        """Return whether that is news for those who listen on this master."""
        if not (job := self._jobs.get(jid)):
            return True
        job.awaited.discard(minion)
        # A minion that finds a job running has got it, too.
        for delivery in self._by_jid.get(job.about if job.about and value and isinstance(value, dict) else jid, []):
            delivery.awaited.discard(minion)
            delivery.owed.discard(minion)
            delivery.heard = True
        if job.is_probe:
            self._listening[minion] = by
        return not job.is_probe

    def restarted(self, minion: str) -> None:
        for delivery in self._deliveries:
            if delivery.sent is not None and minion in delivery.awaited:
                delivery.restarted.add(minion)

    def missed(self, now: float) -> dict[str, set[str]]:
        """Return, by jid, the returns that a lost master may have taken and not passed on."""
        if now - self._lost >= self._rules.max_age:
            return {}
        recent = ((jid, job) for jid, job in self._jobs.items() if now - job.asked < _RECENT and not job.about)
        return {jid: set(job.awaited) for jid, job in recent if job.awaited and job.typed <= self._lost}

    def lost(self, now: float) -> None:
        """Some of what a master with minions had to say may never come."""
        self._lost = now

    def skipped(self, now: float) -> None:
        """Some of what a master said was dropped, which may have been of restarts."""
        self._lost, self._count = now, self._count + _JID_QUEUE

    def locate(self, fleet: Fleet, now: float) -> None:
        if fleet != self._fleet:
            self._fleet, self._changed, self._moved = fleet, now, now
            for delivery in self._deliveries:
                delivery.doubt()
        if fleet.landing:
            self._moved = now

    def step(self, now: float) -> list[Action]:
        actions = [action for delivery in self._deliveries for action in self._advance(delivery, now)]
        if any(delivery.done for delivery in self._deliveries):
            self._deliveries, self._by_jid = [delivery for delivery in self._deliveries if not delivery.done], {}
            for delivery in self._deliveries:
                self._by_jid.setdefault(delivery.load["jid"], []).append(delivery)
        if self._fleet.servers and not self._rules.once:
            actions += self._resend(now) + self._probe(now)
        announcements, self._new = self._new, []
        return announcements + actions + self._keep_waiting(now)

    def _advance(self, delivery: _Delivery, now: float) -> list[Action]:
        sent, in_time = delivery.sent is not None, now < delivery.deadline
        if in_time and not sent:
            return self._send(delivery, now)
        # A trial outlasts the deadline, or a last attempt could fail with no word.
        if delivery.trial_ends is not None and now < delivery.trial_ends:
            return []
        if delivery.unconfirmed:
            delivery.doubt()
        delivery.trial_ends, delivery.done = None, not (in_time and delivery.owed)
        if in_time or delivery.load["fun"] == FIND_JOB:
            return []
        minions = sorted(delivery.owed if sent else delivery.awaited)
        if not minions and (sent or delivery.heard):
            return []
        return [Expired(delivery.load, minions, sent, unheard=not delivery.heard and not delivery.probed)]

    def _send(self, delivery: _Delivery, now: float) -> list[Action]:
        fleet, rules = self._fleet, self._rules
        replayed = self._me in fleet.servers - delivery.published_by and now - delivery.typed < rules.replay
        if replayed:
            delivery.published_by.add(self._me)
        if not delivery.published_by and (not fleet.servers or rules.once and fleet.landing):
            return []
        delivery.sent, delivery.number, delivery.trial_ends = now, self._count, now + TRIAL
        actions = [self._hand(delivery, by, delivery.load, now) for by in sorted(fleet.servers - delivery.published_by)]
        if replayed or fleet.landing or fleet.partial or not delivery.published_by <= fleet.servers:
            delivery.doubt()
        return actions

    def _hand(self, delivery: _Delivery, by: str, load: Load, now: float) -> Action:
        delivery.trial_ends = now + TRIAL
        delivery.unconfirmed.add(by)
        is_whole = load is delivery.load
        return Publish(by, load, delivery.record, min(now + TRIAL, delivery.deadline), delivery.limited and is_whole)

    def _probe(self, now: float) -> list[Action]:
        owing = [d for d in self._deliveries if d.owed and (d.sent or 0) + _PROBE_AFTER <= now < d.deadline]
        due = _PROBE_AFTER if not all(d.probed for d in owing) else _PROBE_EVERY if self._fleet.landing else math.inf
        if now - self._probed <= max(due, self._rest):
            return []
        for delivery in owing:
            delivery.probed = True
        if not (minions := sorted(set().union(*(d.owed - d.restarted for d in owing)))):
            return []
        self._probed, about = now, owing[0].load
        self._rest = min(len(minions) / _PROBED_EACH_SECOND, self._rules.max_age / 6) * self._rules.slow_lists
        load: Load = {"jid": self._new_jid(), "fun": FIND_JOB, "arg": [about["jid"]], "user": about["user"]}
        load |= {"tgt": minions, "tgt_type": "list", "ret": ""}
        self._add(load["jid"], _Job(now, now, set(), about=about["jid"], is_probe=True))
        return [Publish(by, load, {**load, "Minions": minions}, now + TRIAL) for by in sorted(self._fleet.servers)]

    def _resend(self, now: float) -> list[Action]:
        if not self._listening or now - self._resent < _RESEND_EVERY:
            return []
        by_master = collections.defaultdict(set)
        for minion, by in self._listening.items():
            by_master[by].add(minion)
        self._listening, self._resent = {}, now
        actions = []
        for delivery in self._deliveries:
            if now >= delivery.deadline or self._count - delivery.number >= _JID_QUEUE:
                continue
            for by in sorted(self._fleet.servers):
                minions = (delivery.owed - delivery.restarted) & by_master[by]
                if minions and (load := narrowed(delivery.load, sorted(minions))):
                    delivery.owed -= minions
                    actions.append(self._hand(delivery, by, load, now))
        return actions

    def _keep_waiting(self, now: float) -> list[Action]:
        actions: list[Action] = []
        for jid, job in list(self._polled.items()):
            if not job.awaited or now - job.asked >= _GATHER_JOB_TIMEOUT:
                del self._polled[jid]
            elif self._may_yet_return(jid, job, now):
                actions.append(StillWaiting(self._polled.pop(jid).poll, min(job.awaited), jid))
        return actions

    def _may_yet_return(self, jid: str, job: _Job, now: float) -> bool:
        out_of_reach = self._fleet.partial or self._fleet.known and not self._fleet.servers
        return (
            any(d.sent is None or d.owed and out_of_reach for d in self._by_jid.get(jid, []))
            or job.typed <= self._moved > now - _GATHER_JOB_TIMEOUT
            or job.typed <= self._lost > now - self._rules.max_age
        )


def narrowed(load: Load, minions: list[str]) -> Load | None:
    """
    Return the load for those of the minions that its target matches, if that can be said. A master expects every minion
    whose grains or pillar it does not know, so a plain list could reach one that the target would not.
    """
    kind, target, delimiter = load["tgt_type"], load["tgt"], load.get("delimiter", "")
    if kind in ("glob", "pcre", "list"):
        return {**load, "tgt": minions, "tgt_type": "list"}
    if kind == "compound":
        words = target.split() if isinstance(target, str) else target
    elif kind in _COMPOUND and (not delimiter or len(delimiter) == 1 and kind in ("grain", "grain_pcre", "pillar")):
        words = [f"{_COMPOUND[kind]}{delimiter}@{target}"]
    else:
        return None
    return {**load, "tgt": ["L@" + ",".join(minions), "and", "(", *words, ")"], "tgt_type": "compound"}
