"""Which master reacts to a return."""

import datetime
import errno
import os
import pathlib
import tempfile
import types
import unittest
import unittest.mock

import salt.utils.reactor
import support  # noqa: F401  It finds the engine.
from saltweir import claims, reactions, reactor
from saltweir.peers import Word
from saltweir.reactions import Reactions

TAG, NAME = "salt/job/1/ret/web1", "1/web1"
NOON = datetime.datetime(2030, 1, 1, 12, tzinfo=datetime.timezone.utc).timestamp()
EVENT = {"_stamp": "2030-01-01T12:00:00"}


class ReactionsTest(unittest.TestCase):
    """One master, with its reactor tapped, and a clock that moves while that waits."""

    def setUp(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.opts = {"cachedir": folder, "sock_dir": folder, "reactor": [{"salt/job/*": ["a.sls"]}]}

        class Reactor:
            opts = self.opts

            def reactions(self, tag, data, reactors):
                return reactors

        self.now, self.meanwhile = 0.0, lambda: None
        patch = unittest.mock.patch
        self.enterContext(patch.object(salt.utils.reactor, "Reactor", Reactor))
        # Only these modules get the clock, or the sleep of any other thread would move it.
        clock = types.SimpleNamespace(time=lambda: NOON + self.now, monotonic=lambda: self.now, sleep=self.sleep)
        for module in claims, reactions, reactor:
            self.enterContext(patch.object(module, "time", clock))
        reactor.install()
        self.reactor, self.engine = Reactor(), Reactions(self.opts, "boot")
        self.other = Word("other", reactors=self.engine.digest)

    def sleep(self, seconds):
        self.now += seconds
        self.meanwhile()

    def reacts(self, tag=TAG, **data):
        return bool(self.reactor.reactions(tag, EVENT | data, ["a.sls"]))

    def test_a_job_that_is_not_relayed_is_reacted_to_as_in_salt(self):
        self.assertEqual(self.engine.offer(TAG, EVENT, self.other), 0)
        self.assertEqual([self.reacts(), self.reacts(), self.now], [True, True, 0])

    def test_the_reactor_waits_for_the_word_of_the_jobs_master(self):
        self.engine.announced("1", self.other)
        self.assertEqual(self.engine.offer(TAG, EVENT, self.other), 5)
        self.meanwhile = lambda: self.now > 6 and self.engine.release(NAME)
        self.assertFalse(self.reacts())

    def test_a_reactor_that_is_behind_needs_no_engine_to_know_what_was_taken(self):
        self.engine.announced("1", self.other)
        self.engine.release(NAME)
        self.engine, self.now = None, 3600
        self.assertFalse(self.reacts())

    def test_the_waits_for_offers_that_nobody_takes_do_not_add_up(self):
        self.engine.announced("1", self.other)
        self.assertEqual([self.reacts(), self.reacts("salt/job/1/ret/web2"), round(self.now)], [True, True, 7])
        self.assertLess(self.engine.offer(TAG, EVENT, self.other), self.now, "an engine that thaws offers it too late")

    def test_nothing_is_awaited_of_a_master_that_is_gone_or_has_other_reactors(self):
        self.engine.announced("1", self.other)
        self.assertEqual(self.engine.offer(TAG, EVENT, Word()), 0)
        self.engine.announced("2", unlike := Word(reactors="other"))
        self.assertEqual(self.engine.offer("salt/job/2/ret/web1", EVENT, unlike), 0)
        self.assertEqual([self.reacts(), self.reacts("salt/job/2/ret/web1"), self.now], [True, True, 0])

    def test_only_a_workers_event_for_a_return_is_left_out(self):
        self.engine.announced("1", self.other)
        self.engine.release(NAME)
        for tag in "salt/job/1/new", "salt/job/1/ret/.offered", "salt/job/../ret/web1", "salt/job/1/ret/web1/more":
            self.assertTrue(self.reacts(tag), tag)
        self.assertEqual([self.reacts(cmd="_minion_event"), self.reacts(saltweir={}), self.now], [True, True, 0])

    def test_of_a_copy_and_the_minions_own_repeat_only_the_first_counts(self):
        self.engine.handed("1")
        self.assertEqual([self.reacts("salt/job/1/ret/web2"), self.engine.take("1/web2")], [True, False])
        self.assertEqual([self.engine.take(NAME), self.reacts(), self.engine.take(NAME)], [True, False, False])

    def test_only_a_return_that_is_sure_to_get_no_reaction_here_is_released(self):
        self.assertEqual([self.reacts("salt/job/2/ret/web1"), self.engine.release("2/web1")], [True, False])
        self.engine.announced("1", self.other)
        self.assertEqual([self.engine.release("1/web2"), self.reacts("salt/job/1/ret/web2")], [True, False])
        self.assertEqual([self.reacts(), self.engine.release(NAME)], [True, False])
        self.now = 0
        self.assertEqual(self.engine.offer(TAG, EVENT, self.other), 0, "the minion's repeat is offered")

    def test_a_return_that_has_no_reactor_is_not_offered(self):
        engine = Reactions(self.opts | {"reactor": ["litter", {"salt/job/*/ret/db*": ["a.sls"]}]}, "boot")
        engine.announced("1", alike := Word(reactors=engine.digest))
        self.assertEqual([engine.offer(tag, EVENT, alike) for tag in (TAG, "salt/job/1/ret/db1")], [0, 5])

    def test_after_the_disk_has_filled_no_return_is_offered(self):
        self.engine.announced("1", self.other)
        with unittest.mock.patch.object(os, "symlink", side_effect=OSError(errno.ENOSPC, "No space left on device")):
            self.assertFalse(self.engine.release("1/web2"))
            self.assertEqual([self.engine.offer(TAG, EVENT, self.other), self.reacts(), self.now], [0, True, 0])

    def test_a_clock_that_is_set_back_does_not_hold_the_reactor_up(self):
        self.engine.announced("1", self.other)
        self.now = -600
        self.assertEqual([self.reacts(), self.now], [True, -600])

    def test_only_the_lost_master_is_asked_about_a_return_in_the_job_cache(self):
        third = Word("third", reactors=self.engine.digest)
        self.engine.lost([self.other])
        self.assertEqual(self.engine.witness({"c": third, "b": Word("other", reactors="changed")}), "")
        self.assertEqual(self.engine.witness({"c": third, "b": self.other}), "b")
        self.engine.lost([third])
        self.assertEqual(self.engine.witness({"c": third, "b": self.other}), "", "either may have reacted")
        self.now = 3600
        self.engine.lost([third])
        self.assertEqual(self.engine.witness({"c": third, "b": self.other}), "c")

    def test_reactors_that_may_differ_from_the_settings_take_nothing_on(self):
        self.assertEqual(Reactions(self.opts | {"reactor": "/etc/salt/map.yaml"}, "boot").digest, "")
        self.assertEqual(Reactions(self.opts, "").digest, "")
        pathlib.Path(self.opts["cachedir"], ".root_key").write_text("the master's")
        self.engine.managed({"key": "a minion's guess"})
        self.assertEqual(self.engine.digest, self.other.reactors)
        self.engine.managed({"key": "the master's"})
        self.assertEqual([self.engine.digest, Reactions(self.opts, "boot").digest], ["", ""])
        self.assertEqual(Reactions(self.opts, "next").digest, self.other.reactors)

    def test_a_reactor_that_was_forked_before_the_tap_is_not_counted_on(self):
        self.assertTrue(reactor.boot({"engines": [{"saltweir": {}}, {"reactor": {}}]}))
        self.assertTrue(reactor.boot({"engines": {"saltweir": {}, "reactor": {}}}))
        self.assertFalse(reactor.boot({"engines": ["reactor", "saltweir"]}))
        self.assertFalse(reactor.boot({"engines": ["saltweir"]}))

    def test_salt_3008_gives_its_time_a_zone(self):
        self.now = 2
        self.assertEqual(claims.offer_ends({"_stamp": "2030-01-01T12:00:00.000000+00:00"}), 5)

    def test_only_old_jobs_are_forgotten(self):
        for jid, age in ("1", 86400), ("2", 60):
            self.engine.take(f"{jid}/web1")
            os.utime(os.path.join(self.opts["cachedir"], "saltweir", "reactions", jid), (0, NOON - age))
        claims.Claims(self.opts).expire()
        self.assertEqual([self.engine.take("1/web1"), self.engine.take("2/web1")], [True, False])
