"""The mirror of mine, grains and pillar, among masters whose caches are dicts."""

import threading
import unittest

import support
from saltweir.minion_data import MinionData
from saltweir.problems import Problems


class Master:
    def __init__(self, now=1000.0):
        self.cache, self.index, self.accepted = {}, {}, {"web"}
        self.now, self.fuse, self.reads = now, support.Fuse(), 0
        self.start()

    def start(self):
        self.fuse.steps = 0
        table = support.Table(self.index, self.fuse)
        self.engine = MinionData(
            "mine", self, table, self, lambda *_: None, Problems(), threading.Lock(), lambda: self.now
        )
        list(self.engine.sweep())

    def accepts(self, minion):
        return minion in self.accepted

    def look(self, names):
        return []

    def names(self):
        return list(self.cache)

    def updated(self, minion):
        return self.cache.get(minion, (0, None))[0]

    def read(self, minion):
        self.reads += 1
        return self.cache.get(minion, (0, None))[1]

    def write(self, minion, value):
        self.fuse.step()
        self.cache[minion] = int(self.now), value
        if value is None:
            del self.cache[minion]

    def gets(self, value):
        self.write("web", value)
        self.engine.look(["web"])

    def pull(self, other):
        support.pull(self.engine, other.engine)
        return self.read("web")


class MinionDataTest(unittest.TestCase):
    def setUp(self):
        self.a, self.b = Master(), Master()
        self.a.gets({"ip": 1, "raw": b"\xff"})
        self.assertEqual(self.b.pull(self.a), {"ip": 1, "raw": b"\xff"})

    def test_the_newer_of_two_wins_on_both(self):
        self.a.now, self.b.now = 1010, 1020
        self.b.gets({"ip": 3})
        self.a.gets({"ip": 2})
        self.assertEqual((self.b.pull(self.a), self.a.pull(self.b)), ({"ip": 3}, {"ip": 3}))
        self.assertEqual(self.a.engine.digests(), self.b.engine.digests())

    def test_a_write_beats_what_it_replaced_on_a_master_whose_clock_is_behind(self):
        self.b.now = 10
        self.b.gets({"ip": 2})
        self.assertEqual((self.b.pull(self.a), self.a.pull(self.b)), ({"ip": 2}, {"ip": 2}))

    def test_two_writes_in_one_second_are_both_seen(self):
        self.a.gets({"ip": 2})
        self.assertEqual(self.b.pull(self.a), {"ip": 2})

    def test_what_has_not_changed_is_not_read_again(self):
        self.a.now += 10
        list(self.a.engine.sweep())
        self.a.reads = 0
        list(self.a.engine.sweep())
        self.assertEqual(self.a.reads, 0)

    def test_a_flush_is_mirrored(self):
        self.a.gets(None)
        self.assertEqual((self.a.pull(self.b), self.b.pull(self.a)), (None, None))

    def test_a_cache_that_was_emptied_while_the_engine_was_down_is_filled_again(self):
        self.a.cache.clear()
        self.a.start()
        self.assertTrue(self.b.pull(self.a))
        self.assertTrue(self.a.pull(self.b))

    def test_so_is_one_that_lost_most_of_its_minions_at_once(self):
        self.a.accepted = self.b.accepted = {"web", "db", "mail"}
        self.a.write("db", {"ip": 2})
        self.a.write("mail", {"ip": 3})
        list(self.a.engine.sweep())
        self.b.pull(self.a)
        self.a.cache.clear()
        self.a.engine.look(["web"])
        self.b.pull(self.a)
        self.a.pull(self.b)
        self.assertEqual((len(self.a.cache), len(self.b.cache)), (3, 3))

    def test_a_minion_that_one_master_does_not_accept_loses_nothing_on_the_other(self):
        self.a.accepted = set()
        self.a.gets(None)
        self.assertTrue(self.b.pull(self.a))
        self.assertIsNone(self.a.pull(self.b))

    def test_a_copy_that_a_crash_cut_short_is_not_taken_for_the_newest(self):
        for step in 1, 2, 3:
            self.setUp()
            self.a.now = 1010
            self.a.gets({"ip": 2})
            self.b.now, self.b.fuse.steps = 1030, step
            with self.assertRaises(support.Crash):
                self.b.pull(self.a)
            self.b.start()
            self.a.now = 1020
            self.a.gets({"ip": 3})
            self.assertEqual((self.a.pull(self.b), self.b.pull(self.a)), ({"ip": 3}, {"ip": 3}))
