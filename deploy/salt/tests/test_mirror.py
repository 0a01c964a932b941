"""How sweeps are paced."""

import time
import unittest

import support  # noqa: F401  It finds the engine.
from saltweir.feed import Feed
from saltweir.mirror import Mirror
from saltweir.problems import Problems


class Costly:
    """A kind whose sweep has three slices, each of which is more than a step's worth."""

    def __init__(self):
        self.slices, self.broken = 0, False

    def sweep(self):
        for _ in range(3):
            if self.broken:
                raise OSError("the cache is down")
            began = time.thread_time()
            while time.thread_time() - began < 0.003:
                pass
            self.slices += 1
            yield

    def look(self, names):
        return []


class SweepTest(unittest.TestCase):
    def setUp(self):
        self.kind, self.problems = Costly(), Problems()
        self.mirror = Mirror({"mine": self.kind}, Feed(10), self.problems)

    def step(self):
        return self.mirror._step("mine"), self.kind.slices

    def test_the_first_sweep_is_whole_and_later_ones_go_by_steps(self):
        self.assertEqual([self.step() for _ in range(5)], [(True, 3), (False, 4), (False, 5), (False, 6), (True, 6)])

    def test_a_first_sweep_that_fails_is_said_and_made_again_whole(self):
        self.kind.broken = True
        self.assertEqual(self.step(), (False, 0))
        self.assertEqual(self.problems.sentences(), ["cannot go through the mine: the cache is down"])
        self.kind.broken = False
        self.assertEqual((self.step(), self.problems.sentences()), ((True, 3), []))

    def test_a_flood_of_hints_is_dropped_for_a_whole_sweep(self):
        self.step()
        self.mirror.hint("mine", map(str, range(100_001)))
        self.assertEqual((self.mirror._hints["mine"], self.step()), ({}, (True, 6)))
