"""The mirror of keys, among masters whose stores are dicts."""

import itertools
import random
import unittest.mock

import support
from saltweir import shape
from saltweir.history import ACCEPTED, CONFLICT, MASS_DELETION, NO_KEY, PENDING, REJECTED, Key
from saltweir.keys import Keys
from saltweir.problems import Problems
from saltweir.settings import Settings
from saltweir.summaries import Summaries

ACTIONS = {"operate": 5, "pull": 6, "crash": 2, "stop": 1, "start": 2, "back up": 1, "forget": 1}


def key(name, state=ACCEPTED):
    return Key(state, f"-----BEGIN PUBLIC KEY-----\n{name}\n-----END PUBLIC KEY-----")


class Master:
    def __init__(self, keys=(), mass_deletion=10, mirror=("keys",)):
        self.keys, self.ledger = dict(keys), {}
        self.own, self.now, self.fuse = Settings("", 1, "", mirror, mass_deletion, False, 1), 0.0, support.Fuse()
        self.revoked, self.on_write = [], lambda minion, key: None
        self.start(cache_is_new=True)

    def start(self, cache_is_new=False):
        self.fuse.steps, self.summaries, self.problems = 0, Summaries(), Problems()
        table = support.Table(self.ledger, self.fuse)
        self.engine = Keys(
            self, table, lambda *_: None, self.summaries, self.problems, self.own, cache_is_new, self.clock
        )
        list(self.engine.sweep())

    def clock(self):
        return self.now

    def all(self):
        return dict(self.keys)

    def read(self, minion):
        return self.keys.get(minion, NO_KEY)

    def write(self, minion, key):
        self.on_write(minion, key)
        self.fuse.step()
        self.keys.pop(minion, None)  # as Salt 3008 does
        self.fuse.step()
        self.put(minion, key)

    def revoke(self, minion, successor):
        self.revoked.append(minion)

    def put(self, minion, key):
        self.keys[minion] = key
        if key == NO_KEY:
            del self.keys[minion]

    def does(self, **keys):
        """An operator changes keys, and the engine hears of it."""
        for minion, key in keys.items():
            self.put(minion, key)
        self.engine.look(keys)
        self.now += 1
        self.engine.look([])

    def pull(self, other):
        return support.pull(self.engine, other.engine)


def meet(*masters):
    for _ in range(2):
        for a, b in itertools.permutations(masters, 2):
            a.pull(b)


class KeysTest(unittest.TestCase):
    def setUp(self):
        self.fleet = {f"m{n}": key(n) for n in range(30)}
        self.a, self.b = Master(self.fleet), Master(self.fleet)
        meet(self.a, self.b)

    def agree(self, **changes):
        meet(self.a, self.b)
        wanted = {minion: key for minion, key in {**self.fleet, **changes}.items() if key != NO_KEY}
        for master in self.a, self.b:
            self.assertEqual(master.keys, wanted)
            self.assertEqual(master.engine.disputes, {})
            self.assertEqual(master.summaries.keys.keys(), wanted.keys())

    def test_each_change_reaches_the_other_from_either(self):
        self.a.does(new=key("new", PENDING))
        self.agree(new=key("new", PENDING))
        self.b.does(new=key("new"), m0=NO_KEY)
        self.a.does(m1=key(1, REJECTED))
        self.agree(new=key("new"), m0=NO_KEY, m1=key(1, REJECTED))
        self.assertEqual((self.a.revoked, self.b.revoked), (["m0"], ["m1"]))
        told = {(s["id"], s["act"], s["mirrored"]) for s in self.a.summaries.feed.after(0, 1 << 20).items}
        self.assertEqual(told, {("new", "accept", True), ("m0", "delete", True), ("m1", "reject", False)})

    def test_a_deleted_minion_that_knocks_again_is_pending_everywhere(self):
        self.a.does(m0=NO_KEY)
        self.a.does(m0=key(0, PENDING))
        self.agree(m0=key(0, PENDING))
        self.assertEqual(self.b.revoked, ["m0"])
        self.b.does(m0=key(0))
        self.agree()

    def test_a_master_from_before_the_link_brings_no_deleted_key_back(self):
        self.a.does(m0=NO_KEY)
        self.b = Master(self.fleet)
        self.agree(m0=NO_KEY)

    def test_a_rebuilt_master_deletes_nothing(self):
        self.b = Master()
        self.agree()
        self.b.keys = {"m0": key(0, PENDING)}
        self.b.start(cache_is_new=True)
        self.agree()

    def test_a_deletion_while_the_engine_was_down_counts(self):
        del self.a.keys["m0"]
        self.a.start(cache_is_new=True)
        self.agree(m0=NO_KEY)

    def test_a_deleted_key_out_of_a_backup_is_a_conflict(self):
        self.a.does(m0=NO_KEY)
        self.agree(m0=NO_KEY)
        self.b.keys = dict(self.fleet)
        self.b.start()
        meet(self.a, self.b)
        self.assertEqual((self.a.read("m0"), self.a.engine.disputes), (NO_KEY, {"m0": CONFLICT}))

    def test_a_backup_that_is_put_back_on_a_running_master_changes_no_other(self):
        self.a.does(m0=NO_KEY, new=key("new"))
        meet(self.a, self.b)
        self.b.does(m0=key(0), new=NO_KEY)
        meet(self.a, self.b)
        self.assertEqual((self.a.read("m0"), self.a.read("new")), (NO_KEY, key("new")))
        self.assertEqual(self.a.engine.disputes, {"m0": CONFLICT, "new": MASS_DELETION})

    def test_a_deleted_key_that_salt_accepts_again_by_itself_is_no_conflict(self):
        self.a.does(m0=NO_KEY)
        self.a.engine.witness("m0")
        self.a.does(m0=key(0))
        self.agree()

    def test_two_mass_deletions_do_not_confirm_each_other(self):
        third = Master(self.fleet)
        for master in self.a, self.b:
            master.does(**dict.fromkeys(self.fleet, NO_KEY))
        meet(self.a, self.b, third)
        self.assertEqual(third.keys, self.fleet)

    def test_no_key_is_written_where_keys_are_not_mirrored(self):
        alone = Master(self.fleet, mirror=())
        alone.keys = {}
        alone.start(cache_is_new=True)
        self.assertEqual(alone.keys, {})

    def test_strangers_cannot_make_the_ledger_grow_for_ever(self):
        with unittest.mock.patch("saltweir.keys._MOST_UNDECIDED", 2):
            self.a.does(**{f"new{n}": key(n, PENDING) for n in range(5)})
            self.a.does(new4=key(4))
        meet(self.a, self.b)
        self.assertEqual(self.b.keys.keys() - self.fleet, {"new0", "new1", "new4"})

    def test_neither_of_two_keys_wins_until_one_is_settled(self):
        for state in ACCEPTED, PENDING:
            self.setUp()
            self.a.does(new=key("a", state))
            self.b.does(new=key("b", state))
            meet(self.a, self.b)
            self.assertEqual((self.a.read("new"), self.b.read("new")), (key("a", state), key("b", state)))
            self.assertEqual(self.b.engine.disputes, {"new": CONFLICT})
            self.assertEqual(self.b.engine.settle("m*"), {})
            self.assertEqual(self.b.engine.settle("*"), {"new": state})
            self.agree(new=key("b", state))

    def test_a_mass_deletion_waits_and_can_be_confirmed_or_undone(self):
        many = {f"m{n}": NO_KEY for n in range(11)}
        self.a.does(**many)
        self.a.does(m0=key(0, PENDING))
        meet(self.a, self.b)
        self.assertEqual(self.b.keys, self.fleet)
        self.assertEqual(self.b.engine.disputes, dict.fromkeys(many, MASS_DELETION))
        self.assertEqual(self.a.engine.settle("m10"), {"m10": "deleted"})
        meet(self.a, self.b)
        self.assertEqual(len(self.b.engine.settle("*")), 10)
        self.agree(m10=NO_KEY)

    def test_deletions_one_by_one_are_held_past_the_limit(self):
        for n in range(12):
            self.a.does(**{f"m{n}": NO_KEY})
        self.assertEqual(self.a.engine.disputes.keys(), {"m10", "m11"})
        self.a.now += 60
        self.a.does(m12=NO_KEY)
        self.assertNotIn("m12", self.a.engine.disputes)

    def test_most_of_a_small_fleet_is_a_mass_deletion(self):
        small = Master({f"m{n}": key(n) for n in range(4)})
        small.does(m0=NO_KEY, m1=NO_KEY, m2=key(2, REJECTED))
        self.assertEqual(len(small.engine.disputes), 3)

    def test_a_file_that_is_cut_short_replaces_no_good_one(self):
        self.a.does(m0=Key(ACCEPTED, "-----BEGIN PUBLIC KEY-----"))
        meet(self.a, self.b)
        self.assertEqual(self.b.keys, self.fleet)
        self.assertNotEqual(self.a.summaries.keys["m0"], self.b.summaries.keys["m0"])

    def test_a_write_that_fails_is_said_and_tried_again(self):
        def full(minion, key):
            raise OSError("the disk is full")

        self.a.does(new=key("new"))
        self.b.on_write = full
        self.assertEqual([self.b.pull(self.a), self.b.pull(self.a)], [False, False])
        self.assertEqual(self.b.problems.sentences(), ["cannot write the key of 'new': the disk is full"])
        self.b.on_write = lambda minion, key: None
        list(self.b.engine.sweep())
        self.assertEqual((self.b.read("new"), self.b.problems.sentences()), (key("new"), []))

    def test_an_id_that_is_a_path_is_refused(self):
        history = self.a.engine.read("m0")
        for minion in "../master.pub", "a/b", "..", "", ".key_cache", "a\0", "a\\b", "x" * 256, 7:
            with self.assertRaises(shape.Malformed):
                self.b.engine.apply([[minion, history]])
        self.agree()


class World:
    """Three masters, an operator, and outages. Each key is accepted only once, so a deleted one is never good again."""

    def __init__(self, seed, orderly):
        self.random, self.orderly, self.serial = random.Random(seed), orderly, itertools.count()
        self.minions = ["x", "y", "z"]
        self.latest = {minion: key(minion) for minion in self.minions}  # the operator's last word
        self.deleted, self.faults = set(), []
        steady = {f"steady{n}": key(-1 - n) for n in range(9)}
        self.masters = [Master({**self.latest, **steady}, mass_deletion=1000) for _ in range(3)]
        for master in self.masters:
            master.running, master.removed, master.backup = True, set(), (dict(master.keys), {})
            master.on_write = lambda minion, key, master=master: self.watch(master, minion, key)

    def watch(self, master, minion, new):
        old = master.read(minion)
        if new.state == ACCEPTED and new in master.removed:
            self.faults.append(f"{minion}: a deleted key came back")
        if old.state == ACCEPTED and new != old:
            master.removed.add(old)
            if old == self.latest.get(minion, old) and old not in self.deleted:
                self.faults.append(f"{minion}: a good key was removed")

    def up(self, *masters):
        for master in masters:
            if not master.running:
                master.start()
                master.running = True

    def operate(self, master):
        if self.orderly:  # The operator acts only where all that was done before is known.
            self.up(*self.masters)
            self.everywhere()
            for other in self.masters:
                master.pull(other)
        minion = self.random.choice(self.minions)
        old = master.read(minion)
        if old.state == ACCEPTED:
            self.deleted.add(old)
            master.removed.add(old)
        new = self.random.choice([NO_KEY, key(next(self.serial)), Key(REJECTED, old.pub) if old.pub else NO_KEY])
        if new != old and new.verdict() != old.verdict():
            self.latest[minion] = new
        master.put(minion, new)
        if new == NO_KEY and old.pub and self.random.random() < 0.5:
            master.put(minion, Key(PENDING, old.pub))
        if master.running and self.random.random() < 0.7:
            master.does(**{minion: master.read(minion)})

    def everywhere(self):
        for master in self.masters:
            list(master.engine.sweep())
            master.now += 1
            master.engine.look([])

    def forget(self, master, other):
        """Lose a disk. What no other master was ever told cannot be had back, so one is told first."""
        self.up(*self.masters)
        self.everywhere()
        other.pull(master)
        master.removed, loss = set(), self.random.choice(["everything", "ledger", "backup", "keys and cache"])
        if loss == "backup":
            master.keys, master.ledger = map(dict, master.backup)
        if loss in ("everything", "keys and cache"):
            master.keys = {}
        if loss in ("everything", "ledger"):
            master.ledger = {}
        master.start(cache_is_new=loss != "ledger")

    def step(self):
        master, other = self.random.sample(self.masters, 2)
        [action] = self.random.choices(list(ACTIONS), list(ACTIONS.values()))
        if action == "operate":
            self.operate(master)
        elif action in ("pull", "crash") and master.running and other.running:
            master.fuse.steps = self.random.randint(1, 5) if action == "crash" else 0
            try:
                master.pull(other)
            except support.Crash:
                master.start()
            master.fuse.steps = 0
        elif action == "stop":
            master.running = False
        elif action == "start":
            self.up(master)
        elif action == "back up" and master.running:
            master.does(**{minion: master.read(minion) for minion in self.minions})
            master.backup = dict(master.keys), dict(master.ledger)
        elif action == "forget":
            self.forget(master, other)

    def run(self):
        for _ in range(40):
            self.step()
        self.up(*self.masters)
        self.everywhere()
        meet(*self.masters)


class SeededHistoriesTest(unittest.TestCase):
    def test_masters_end_with_the_last_word_when_no_two_decisions_cross(self):
        for seed in range(150):
            with self.subTest(seed=seed):
                (world := World(seed, orderly=True)).run()
                self.assertEqual(world.faults, [])
                for master in world.masters:
                    self.assertEqual(len(master.keys.keys() - world.latest), 9)
                    self.assertEqual({m: master.read(m).verdict() for m in world.minions}, world.latest)

    def test_no_deleted_key_returns_and_no_good_one_goes_when_they_do(self):
        disputed = 0
        for seed in range(250):
            with self.subTest(seed=seed):
                (world := World(seed, orderly=False)).run()
                self.assertEqual(world.faults, [])
                first, *others = world.masters
                disputed += len(first.engine.disputes)
                for minion in world.latest.keys() - first.engine.disputes:
                    self.assertNotIn(first.read(minion), world.deleted)
                    if world.latest[minion].state == ACCEPTED:
                        self.assertEqual(first.read(minion), world.latest[minion])
                for master in world.masters:
                    master.on_write = lambda minion, key: None
                first.engine.settle("*")
                meet(*world.masters)
                for master in others:
                    self.assertEqual((master.keys, master.engine.disputes), (first.keys, {}))
        self.assertTrue(0 < disputed < 250 * 3 * 0.75, disputed)
