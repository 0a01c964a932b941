"""
A world of masters, saltweirs and minions, which runs the engine's real Agreement against the real Book.

model_test.go starts it, and answers a line of JSON for each call to a Book. Each seed is one schedule. It prints
the first invariant that breaks to standard error, and exits with 1.
"""

import copy
import dataclasses
import json
import pathlib
import random
import sys
from collections.abc import Callable
from typing import Any

ENGINES = pathlib.Path(__file__).resolve().parents[5] / "deploy" / "salt" / "_engines"
ROUND, LATE, SILENCE, LEASE, MAINTENANCE = 0.4, 1.0, 5.0, 30.0, 6.0
ACCEPTED, DELETED = 1, 2
agreement: dict[str, Any] = {"__name__": "agreement"}


class Broken(Exception):
    pass


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Broken(otherwise)


class Salt:
    """An agreement.Master."""

    made = 0

    def __init__(self, minions: dict[str, int]) -> None:
        self.minions, self.serial = minions, 0
        self.rotate(False)

    def key(self) -> bytes:
        return self.aes

    def epoch(self) -> int:
        return self.serial >> 32

    def put(self, key: bytes, epoch: int) -> None:
        self.aes = key
        self.lift(epoch)

    def lift(self, epoch: int) -> None:
        self.serial = max(self.serial, epoch << 32)

    def rotate(self, announce: bool) -> None:
        Salt.made += 1
        self.aes, self.due = b"%d" % Salt.made, False

    def is_rotation_due(self) -> bool:
        return self.due

    def accepted(self) -> bytes:
        return repr(sorted(m for m, state in self.minions.items() if state == ACCEPTED)).encode()

    def rotate_by_itself(self) -> None:
        self.rotate(False)
        self.serial = 0

    def learn(self, minions: dict[str, int]) -> None:
        for minion, state in minions.items():
            if state > self.minions.get(minion, 0):
                self.minions[minion] = state
                self.due |= state == DELETED


class Master:
    def __init__(self, name: str, minions: dict[str, int]) -> None:
        self.name, self.state, self.clock = name, "up", 0.0
        self.boot(minions)

    def boot(self, minions: dict[str, int]) -> None:
        self.salt, self.state = Salt(dict(minions)), "up"
        self.stalled = False  # its engine alone is frozen
        self.start_engine()

    def start_engine(self) -> None:
        self.engine = agreement["Agreement"](self.salt, self.clock)
        self.copied: float | None = None


@dataclasses.dataclass
class Host:
    name: int
    active: Master
    left: Master | None = None
    moved: float = -LATE


@dataclasses.dataclass
class Minion:
    name: str
    host: Host
    key: bytes = b""
    serial: int = 0
    heard: Master | None = None
    known: set[bytes] = dataclasses.field(default_factory=set)


class World:
    def __init__(self, seed: int, hosts: int) -> None:
        self.random, self.now = random.Random(seed), 0.0
        self.story: list[str] = []
        fleet = {f"m{i}": ACCEPTED for i in range(3)}
        self.masters = [Master(name, fleet) for name in "abc"[: self.random.choice((2, 3))]]
        self.hosts = [Host(name, self.masters[0]) for name in range(hosts)]
        self.minions = [Minion(name, self.hosts[0]) for name in fleet]
        self.cut: set[tuple[int, str]] = set()
        # What is on its way: a connection's next step, by the connection. Cutting it drops that.
        self.wires: dict[tuple[Any, ...], Callable[[], None]] = {}
        self.snapshots = {m.name: copy.deepcopy(m) for m in self.masters}
        self.auths = self.refused = 0
        self.mirror_stalls = self.needs_link = False
        for host in self.hosts:
            self.restart_saltweir(host)

    def book(self, host: Host, call: str, **arguments: Any) -> Any:
        print(json.dumps({"host": host.name, "call": call, "now": self.now, **arguments}), flush=True)
        return json.loads(sys.stdin.readline())

    def tell(self, what: str) -> None:
        self.story.append(f"{self.now:.1f} {what}")

    def follow(self, host: Host) -> None:
        minions = sum(m.host is host for m in self.minions)
        names, down = [m.name for m in self.masters], [m.name for m in self.masters if m.state != "up"]
        self.book(host, "follow", masters=names, down=down, master=host.active.name, minions=minions)

    def linked(self, host: Host, master: Master) -> bool:
        return master.state == "up" and not master.stalled and (host.name, master.name) not in self.cut

    def hang_up(self, host: Host, master: Master) -> None:
        self.wires = {w: step for w, step in self.wires.items() if w[0] != host.name or master.name not in w}
        self.book(host, "unlinked", master=master.name)
        if master.state == "up" and not master.stalled:
            master.engine.left(host.name)

    def poll(self, host: Host, master: Master) -> None:
        wire, order = (host.name, master.name), self.book(host, "order", master=master.name)

        def arrive() -> None:
            master.engine.told(host.name, order and agreement["Order"](**order), master.clock)
            behind = None if master.copied is None else master.clock - master.copied
            said = {"generation": master.engine.generation(), "epoch": master.salt.epoch(), "sessions_behind": behind}
            self.wires[wire] = lambda: self.book(host, "polled", master=master.name, said=said)

        self.wires[wire] = arrive

    def talk(self, host: Host, puller: Master, server: Master) -> None:
        wire = host.name, puller.name, server.name
        if not self.mirror_stalls:
            puller.salt.learn(server.salt.minions)
        request = puller.engine.request(puller.clock)

        def arrive() -> None:
            if offer := server.engine.offer(request, server.clock):
                self.wires[wire] = lambda: answer(*offer)

        def answer(key: bytes, refusal: str) -> None:
            puller.engine.take(request, key, refusal, puller.clock)
            puller.copied = puller.clock

        if request:
            self.wires[wire] = arrive

    def round(self, haste: float = 1.0) -> None:
        """Let time pass. Each connection takes each of its steps with the chance haste."""
        self.now += ROUND
        for master in self.masters:
            master.clock += ROUND
            if master.state == "up" and not master.stalled and self.random.random() < haste:
                master.engine.step(master.clock)
            if master.state == "up" and master.salt.due and self.random.random() < ROUND / MAINTENANCE:
                master.salt.rotate_by_itself()
        for host in self.hosts:
            if self.random.random() < haste:
                self.follow(host)
        wires: list[tuple[Host, list[Master]]] = [(h, [m]) for h in self.hosts for m in self.masters]
        wires += [(h, [a, b]) for h in self.hosts for a in self.masters for b in self.masters if a is not b]
        turns = wires * 3
        self.random.shuffle(turns)
        for host, ends in turns:
            if all(self.linked(host, end) for end in ends) and self.random.random() < haste:
                if step := self.wires.pop((host.name, *(end.name for end in ends)), None):
                    step()
                elif len(ends) == 1:
                    self.poll(host, ends[0])
                else:
                    self.talk(host, ends[0], ends[1])
        self.check_deleted()

    def wait(self, seconds: float) -> None:
        for _ in range(int(seconds / ROUND)):
            self.round()

    def publish(self, host: Host, master: Master) -> None:
        """Do as Salt's minion does. It gets a late publish only until it has had one of the new master's."""
        if master.state != "up":
            return
        salt, got = master.salt, False
        salt.serial += 1
        for minion in self.minions:
            if minion.host is not host or master is not host.active and minion.heard is host.active:
                continue
            got, minion.heard, giver = True, master, host.active
            if minion.key != salt.aes and giver.state == "up" and giver.salt.minions.get(minion.name) == ACCEPTED:
                self.auths += 1
                self.book(host, "authed", master=giver.name)
                if minion.key != giver.salt.aes:
                    minion.key, minion.serial = giver.salt.aes, 0
                    minion.known.add(minion.key)
            if minion.key == salt.aes and salt.serial <= minion.serial:
                self.refused += 1
            elif minion.key == salt.aes:
                minion.serial = salt.serial
        if got:
            self.book(host, "delivered", master=master.name)

    def publish_all(self) -> None:
        for host in self.hosts:
            if host.left and self.now - host.moved <= LATE:
                self.publish(host, host.left)
            self.publish(host, host.active)

    def move(self, host: Host, to: Master) -> bool:
        if to is host.active:
            return True
        shares = bool(self.book(host, "shares", master=host.active.name, to=to.name))
        self.tell(f"saltweir {host.name} moves to {to.name}; shares: {shares}")
        host.left, host.active, host.moved = host.active, to, self.now
        for minion in self.minions:
            if minion.host is host:
                minion.heard = None
                if shares and len(self.hosts) == 1 and minion.key == to.salt.aes:
                    expect(to.salt.serial >= minion.serial, f"deaf: {to.name} was said to share keys")
        return shares

    def cut_link(self, host: Host, master: Master) -> None:
        self.tell(f"the link from saltweir {host.name} to {master.name} is cut")
        self.cut.add((host.name, master.name))
        self.hang_up(host, master)

    def stop(self, master: Master, state: str) -> None:
        self.tell(f"{master.name} is {state}")
        # What a frozen master was sent waits for it.
        waiting = {w: step for w, step in self.wires.items() if w[1:] == (master.name,) and step.__name__ == "arrive"}
        master.state = state
        for host in self.hosts:
            self.hang_up(host, master)
        if state == "frozen":
            self.wires |= waiting

    def resume(self, master: Master) -> None:
        self.tell(f"{master.name} resumes")
        if master.state == "down":
            master.boot(master.salt.minions)
            for host in self.hosts:
                self.book(host, "rekeyed", master=master.name)
        master.state = "up"

    def restart_saltweir(self, host: Host) -> None:
        self.tell(f"saltweir {host.name} restarts")
        self.book(host, "new")
        for master in self.masters:
            self.hang_up(host, master)
        self.follow(host)

    def restore(self, master: Master, memory: bool) -> None:
        self.stop(master, "down")
        self.tell(f"{master.name} is restored; with its memory: {memory}")
        vars(master).update(vars(copy.deepcopy(self.snapshots[master.name])), state="up")
        # Only saltweir can tell it that a key which was its own has been shared since.
        self.needs_link |= memory and not master.engine._shared
        if not memory:
            master.boot(master.salt.minions)

    def check_deleted(self) -> None:
        for master in self.masters:
            for minion in self.minions:
                if master.salt.minions.get(minion.name) == DELETED and not master.salt.due:
                    expect(master.salt.aes not in minion.known, f"deleted: {minion.name} can read {master.name}")

    def check_heard(self, when: str) -> None:
        self.refused = 0
        self.publish_all()
        self.publish_all()
        expect(not self.refused, f"deaf: a publish is refused {when}")

    def check_shared(self) -> None:
        host = self.minions[0].host
        for master in self.masters:
            if master is not host.active:
                shares = self.book(host, "shares", master=host.active.name, to=master.name)
                expect(shares and master.salt.aes == host.active.salt.aes, f"auth: {master.name} has not rejoined")


def ordinary(w: World) -> None:
    """One thing goes wrong at a time. No minion may auth or refuse a publish, unless a key was rotated."""
    host = w.hosts[0]
    w.wait(3)
    w.publish_all()
    for _ in range(6):
        w.check_shared()
        w.auths, old = 0, host.active
        other = w.random.choice([m for m in w.masters if m is not old])
        match event := w.random.choice(("down", "frozen", "drain", "standby", "engine", "saltweir", "age", "delete")):
            case "down" | "frozen" | "drain":
                if event != "drain":
                    w.stop(old, event)
                expect(w.move(host, other), "auth: a move was not said to share keys")
                if w.random.random() < 0.5:
                    w.round()
                w.publish_all()
                w.wait(w.random.choice((0, 2, LEASE + 5)))
                w.resume(old)
                if event == "down":  # Its engine may be slow to start.
                    w.cut_link(host, old)
                    w.wait(w.random.choice((0, 2 * SILENCE)))
                    w.cut.clear()
            case "engine":
                w.cut_link(host, w.random.choice(w.masters))
                w.wait(2 * SILENCE)
                w.cut.clear()
            case "standby":
                w.stop(other, "down")
                w.resume(other)
            case "saltweir":
                w.restart_saltweir(host)
            case "age" | "delete":
                where, before = w.random.choice((old, other)), old.salt.aes
                w.tell(f"{event} on {where.name}")
                if event == "delete":
                    where.salt.learn({f"gone{w.now}": DELETED})
                    w.wait(3)
                where.salt.rotate_by_itself()
                w.wait(3)
                expect(old.salt.aes != before, f"deleted: a rotation on {where.name} has not reached the fleet")
                w.publish_all()
                w.auths = 0
        for _ in range(3):
            w.wait(2)
            w.publish_all()
        expect(not w.refused, f"deaf: a publish is refused after {event}")
        expect(not w.auths, f"auth: minions auth after {event}")


def unlinked(w: World) -> None:
    """The active master gets above one that cannot be told so, and then dies. Minions must hear that one at once."""
    host, (first, second, *_) = w.hosts[0], w.masters
    w.wait(3)
    w.publish_all()
    event = w.random.choice(("it is left", "the other's link flaps", "saltweir restarts"))
    lost = first if event == "it is left" else second
    # A saltweir that never heard a master knows nothing of its key, so then its engine must run.
    lost.stalled = event != "saltweir restarts" and w.random.random() < 0.5
    w.cut_link(host, lost)
    w.tell(f"its engine is frozen: {lost.stalled}; {event}")
    if lost is first or lost.stalled:
        w.wait(SILENCE + 1)
    if lost is first:
        w.move(host, second)
    elif event == "saltweir restarts":
        w.wait(4)
        w.restart_saltweir(host)
    else:
        w.hang_up(host, first)
    w.wait(2)
    w.publish_all()
    w.stop(host.active, "down")
    w.move(host, lost)
    w.check_heard("after a failover to a master that has no link")


def mishap(w: World) -> None:
    host, master, minion = w.random.choice(w.hosts), w.random.choice(w.masters), w.random.choice(w.minions)
    match w.random.choice("move move move cut mend stop resume resume saltweir engine age accept delete snapshot "
                          "restore wander stall".split()):  # fmt: skip
        case "move" if master.state == "up":
            w.move(host, master)
        case "cut":
            w.cut_link(host, master)
        case "mend":
            w.tell("all links are mended")
            w.cut.clear()
        case "stop" if master.state == "up":
            w.stop(master, w.random.choice(("down", "frozen")))
        case "resume":
            w.resume(master)
        case "saltweir":
            w.wait(4)  # Its clock must pass the few epochs that it gave at its last start.
            w.restart_saltweir(host)
            if master.state == "up":
                host.active, host.left = master, None  # It may have lost its state.
                w.tell(f"it starts on {master.name}")
        case "engine" if master.state == "up":
            w.tell(f"the engine of {master.name} restarts")
            for each in w.hosts:
                w.hang_up(each, master)
            master.start_engine()
        case "age" if master.state == "up":
            w.tell(f"{master.name} rotates")
            master.salt.rotate_by_itself()
        case "accept":
            w.minions.append(Minion(f"m{len(w.minions)}", minion.host))
            w.tell(f"{master.name} accepts {w.minions[-1].name}")
            master.salt.learn({w.minions[-1].name: ACCEPTED})
        case "delete" if minion is not w.minions[0] and minion.name in master.salt.minions:
            w.tell(f"{master.name} deletes {minion.name}")
            master.salt.learn({minion.name: DELETED})
        case "snapshot" if master.state == "up":
            w.tell(f"a snapshot of {master.name} is taken")
            w.snapshots[master.name] = copy.deepcopy(master)
            master.salt.serial += 1000  # It goes on with many jobs.
        case "stall":
            w.mirror_stalls = not w.mirror_stalls
            w.tell(f"the mirror of minions' keys stalls: {w.mirror_stalls}")
        case "restore":
            w.restore(master, w.random.random() < 0.5)
        case "wander":
            for goer in w.random.choice((w.minions, [minion])):
                w.tell(f"{goer.name} goes to saltweir {host.name}")
                goer.host = host


def chaotic(w: World) -> None:
    """Anything goes wrong at any step. Once it stops, minions must hear: at once with the link, and soon without."""
    w.wait(3)
    for _ in range(3):
        for _ in range(w.random.randrange(3, 25)):
            mishap(w)
            for _ in range(w.random.choice((0, 0, 1, 3, 10))):
                w.round(haste=0.6)
            w.publish_all()
        for host in w.hosts:
            if host.active.state != "up":
                w.resume(host.active)
        if w.needs_link:
            w.cut.clear()
        w.needs_link = False
        w.publish_all()
        w.wait(LEASE + 5 if w.cut else 5)
        w.check_heard("although all has been still")
    w.tell("all is mended")
    w.cut.clear()
    w.mirror_stalls = False
    for master in w.masters:
        w.resume(master)
    for minion in w.minions:
        minion.host = w.hosts[0]
    w.wait(5)
    w.check_heard("although all is mended")
    while any(master.salt.due for master in w.masters):
        w.round()
    w.wait(5)
    w.check_shared()


def main(first: str, seeds: str, right: str = "", wrong: str = "") -> None:
    source = (ENGINES / "saltweir" / "agreement.py").read_text()
    if right not in source:
        sys.exit(f"agreement.py no longer has {right!r}")
    exec(source.replace(right, wrong), agreement)
    for seed in range(int(first), int(first) + int(seeds)):
        for schedule, hosts in (ordinary, 1), (unlinked, 1), (chaotic, 1 + seed % 2):
            world = World(seed, hosts)
            try:
                schedule(world)
            except Broken as broken:
                sys.exit("\n".join([f"{broken} ({schedule.__name__}, seed {seed}, at {world.now:.1f})", *world.story]))


main(*sys.argv[1:])
