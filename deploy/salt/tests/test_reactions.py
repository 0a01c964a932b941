"""Which master reacts to a return."""

import datetime
import socket
import tempfile
import threading
import time
import unittest
import unittest.mock

import salt.utils.reactor
import support  # noqa: F401  It finds the engine.
from saltweir import reactor
from saltweir.reactions import Reactions

THEIRS, OURS = "salt/job/theirs/ret/web1", "salt/job/ours/ret/web1"


class ReactionsTest(unittest.TestCase):
    def setUp(self):
        self.now = 100.0
        self.reactions = Reactions(lambda jid: jid == "theirs", lambda: self.now)

    def test_a_return_that_no_master_could_take_is_reacted_to_at_once_and_each_time(self):
        self.assertEqual(self.reactions.offer(OURS, 105.0), 0)
        self.assertEqual([self.reactions.reacts(OURS, 105.0) for _ in range(2)], [True, True])

    def test_a_return_that_was_taken_is_not_reacted_to_however_late_the_reactor_is(self):
        self.assertEqual(self.reactions.offer(THEIRS, 105.0), 105)
        self.reactions.taken(THEIRS)
        self.now += 3600
        self.assertFalse(self.reactions.reacts(THEIRS, 105.0))

    def test_the_reactor_waits_for_the_word_of_the_other_master(self):
        answers = []
        asking = threading.Thread(target=lambda: answers.append(self.reactions.reacts(THEIRS, 3600.0)), daemon=True)
        asking.start()
        while self.reactions.offer(THEIRS, 3600.0) and asking.is_alive():
            self.reactions.taken(THEIRS)
        asking.join(30)
        self.assertEqual(answers, [False])

    def test_an_offer_that_nobody_takes_falls_back(self):
        self.reactions.offer(THEIRS, 105.0)
        self.now = 105 + reactor.LATE_WORD
        self.assertTrue(self.reactions.reacts(THEIRS, 105.0))

    def test_an_old_return_is_not_offered(self):
        self.assertEqual(self.reactions.offer(THEIRS, 99.0), 0)
        self.reactions.taken(THEIRS)
        self.assertTrue(self.reactions.reacts(THEIRS, 99.0))

    def test_of_a_copy_and_the_minions_own_repeat_only_the_first_counts(self):
        self.assertEqual([self.reactions.copied(OURS), self.reactions.reacts(OURS, 105.0)], [True, False])
        other = OURS.replace("web1", "web2")
        self.assertEqual([self.reactions.reacts(other, 105.0), self.reactions.copied(other)], [True, False])


class ReactorTest(unittest.TestCase):
    def setUp(self):
        class Reactor:
            opts = {"sock_dir": self.enterContext(tempfile.TemporaryDirectory())}

            def reactions(self, tag, data, reactors):
                return reactors

        self.enterContext(unittest.mock.patch.object(salt.utils.reactor, "Reactor", Reactor))
        reactor.install()
        self.reactor = Reactor()

    def reacts(self, tag=THEIRS, age=0, **data):
        fired = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(seconds=age)
        return self.reactor.reactions(tag, {"_stamp": fired.isoformat(), **data}, ["sls"]) == ["sls"]

    def listen(self):
        path = reactor.path(self.reactor.opts)
        return self.enterContext(socket.create_server(path, family=socket.AF_UNIX))

    def refuse(self, listener):
        """Play an engine that forbids every reaction, and return the list that will have its connection."""
        connections = []

        def run():
            connections.append(self.enterContext(listener.accept()[0]))
            self.assertRaises(OSError, reactor.answer, connections[0], lambda *_: False)

        threading.Thread(target=run, daemon=True).start()
        return connections

    def test_only_returns_are_asked_about_and_only_an_engine_can_forbid_them(self):
        self.assertTrue(self.reacts())
        self.refuse(self.listen())
        self.assertFalse(self.reacts())
        self.assertTrue(self.reacts("salt/job/theirs/new"))
        self.assertTrue(self.reacts(cmd="_minion_event"))
        self.assertTrue(self.reacts(saltweir={}))

    def test_an_engine_that_has_restarted_is_asked_the_very_next_time(self):
        first = self.refuse(listener := self.listen())
        self.assertFalse(self.reacts())
        first[0].shutdown(socket.SHUT_RDWR)
        self.refuse(listener)
        self.assertFalse(self.reacts())

    def test_a_frozen_engine_is_waited_for_once(self):
        self.listen()
        with unittest.mock.patch.object(reactor, "_PATIENCE", 0.01):
            self.assertTrue(self.reacts())
        with unittest.mock.patch.object(reactor, "_PATIENCE", 3600.0):
            self.assertTrue(self.reacts(age=60))

    def test_an_offer_counts_from_the_event_in_each_releases_form_of_time(self):
        now = datetime.datetime(2026, 1, 1, tzinfo=datetime.timezone.utc)
        self.enterContext(unittest.mock.patch.object(time, "time", lambda: now.timestamp() + 2))
        self.enterContext(unittest.mock.patch.object(time, "monotonic", lambda: 100.0))
        for stamp in "2026-01-01T00:00:00", "2026-01-01T00:00:00.000000+00:00":
            self.assertEqual(reactor.offer_ends({"_stamp": stamp}), 103)

    def test_a_reactor_that_was_forked_before_the_tap_is_not_counted_on(self):
        def asks(engines, setting=("some",)):
            return bool(reactor.boot({"engines": engines, "reactor": setting}))

        self.assertTrue(asks([{"saltweir": {}}, {"reactor": {}}]))
        self.assertTrue(asks({"saltweir": {}, "reactor": {}}))
        self.assertFalse(asks(["reactor", "saltweir"]))
        self.assertFalse(asks(["saltweir", "reactor"], setting=[]))
