"""A return that a lost master has stored and not passed on."""

import tempfile
import time
import types
import unittest
from unittest import mock

import salt.config
import support  # noqa: F401  It finds the engine.
from saltweir import answers, reactor, relay, tap
from saltweir.peers import Note, Word
from saltweir.role import Place

TAG, NAME = "salt/job/1/ret/web1", "1/web1"


class RecoveryTest(unittest.TestCase):
    """The relay of master a, where job 1 was typed. Master b had the minions, and is back with the return."""

    def setUp(self):
        self.now, self.fired, self.sent, self.words = time.monotonic(), [], [], {}
        self.enterContext(mock.patch.object(relay, "time", types.SimpleNamespace(monotonic=lambda: self.now)))
        self.enterContext(mock.patch.object(reactor, "boot", lambda _: "boot"))
        folder = self.enterContext(tempfile.TemporaryDirectory())
        opts = {"id": "a", "cachedir": folder, "sock_dir": folder, "reactor": [{"*": "a.sls"}], "saltweir": {}}
        role = mock.Mock(place=lambda: Place(False, False, 1), active=lambda: False)
        store = mock.Mock(returned=lambda _, minions: minions, load=lambda _: {}, result=lambda *_: {"return": True})
        own = mock.Mock(relay_max_age=60)
        self.relay = relay.Relay({**salt.config.DEFAULT_MASTER_OPTS, **opts}, own, "a", role, store, None, None, None)
        self.relay._problems = mock.MagicMock(**{"watch.return_value.__exit__.return_value": False})
        self.relay._answers = answers.Answers(mock.Mock(fire_event=self.fire), "a", 60)
        self.relay.peers = mock.Mock(words=lambda: self.words, send=lambda _, note: self.sent.append(note.kind))

        self.words = {"b": Word("b", serves=True, reactors=self.relay.reactions.digest)}
        self.wait(1)
        load = {"jid": "1", "fun": "test.ping", "user": "root"}
        self.relay._typed(self.now, load, load | {"Minions": ["web1"]})
        self.wait(1)
        self.relay._heard("b", Note("published", "1"))
        self.wait(6)
        self.words = {"b again": self.words["b"]}
        self.wait(3)
        self.assertEqual([self.sent.count("release"), self.fired], [1, []])

    def fire(self, data, tag):
        self.fired += ["shown" if data["user"] == "Reactor" else "reacted to"] if tag == TAG else []
        return True

    def wait(self, turns):
        for _ in range(turns):
            self.now += 1
            self.relay._locate()
            self.relay._step()

    def hear(self, *notes):
        for note in notes:
            self.relay._heard("b again", note)
        self.wait(10)
        return self.fired

    def test_it_is_reacted_to_if_that_master_releases_it(self):
        self.assertEqual(self.hear(Note("released", NAME)), ["reacted to"])

    def test_it_is_only_shown_if_that_master_has_reacted(self):
        self.assertEqual(self.hear(Note("reacted", NAME)), ["shown"])

    def test_it_is_shown_if_that_master_does_not_answer(self):
        self.assertEqual(self.hear(), ["shown"])
        self.assertEqual(self.hear(Note("reacted", NAME)), ["shown"])

    def test_its_own_event_does_not_show_it_twice(self):
        self.assertEqual(self.hear(Note("event", TAG, tap.pack({})), Note("released", NAME)), ["reacted to"])

    def test_no_return_is_released_of_a_job_that_was_announced_late(self):
        self.hear(Note("job", "2", until=self.now + 1), Note("job", "3", until=self.now))
        self.assertEqual([self.relay.reactions.release(f"{jid}/web1") for jid in "23"], [True, False])
