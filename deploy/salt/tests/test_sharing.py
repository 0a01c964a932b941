"""The parts of sharing keys that touch Salt and the disk. The protocol's model is in internal/ha/link/keyshare."""

import os
import pathlib
import tempfile
import time
import unittest
from unittest import mock

import salt.channel.server
import salt.master
import support  # noqa: F401
from saltweir import internals, keystore, sharing
from saltweir.history import ACCEPTED, NO_KEY, History, Key
from saltweir.sessions import Session, Sessions


class WithFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = pathlib.Path(folder.name)


class TestInternals(WithFolder):
    def setUp(self):
        super().setUp()
        self.opts = {"cachedir": str(self.folder), "cluster_id": None, "publish_session": 100}
        self.enterContext(mock.patch.object(salt.master.SMaster, "secrets", {}))
        master = object.__new__(salt.master.SMaster)
        master.opts = self.opts
        master.populate_secrets()
        self.store = mock.create_autospec(keystore.KeyFolders, instance=True)

    def test_a_salt_that_is_not_as_expected_is_refused_with_the_reason(self):
        self.assertTrue(internals.check(self.opts, ["keys"]))
        server = salt.channel.server
        for change, reason in [
            (mock.patch.dict(self.opts, cluster_id="one"), "master cluster"),
            (mock.patch.object(salt.master.SMaster, "secrets", {}), "not its one secret"),
            (mock.patch.object(salt.master.SMaster, "get_serial", lambda: 7), "does not count"),
            (mock.patch.object(server.PubServerChannel, "wrap_payload", lambda *_: None), "elsewhere"),
            (mock.patch.object(server.ReqServerChannel, "session_key", lambda *_: "x"), "from its file"),
            (mock.patch.object(server.ReqServerChannel, "session_key", None), "does not keep its keys as"),
        ]:
            with self.subTest(reason), change, self.assertRaisesRegex(internals.Unfit, reason):
                internals.check(self.opts, ["keys"])
        with self.assertRaisesRegex(internals.Unfit, "mirror:keys"):
            internals.check(self.opts, ["jobs"])

    def test_the_serial_never_falls_and_a_rotation_meets_the_one_that_is_due(self):
        secrets = internals.Secrets(self.opts, self.store, int)
        secrets.put(b"k" * 76, 5)
        self.assertEqual(salt.master.SMaster.get_serial(), (5 << 32) + 1)
        secrets.lift(5)
        (self.folder / ".dfn").touch()
        self.assertTrue(secrets.is_rotation_due())
        secrets.rotate(announce=False)
        self.assertFalse(secrets.is_rotation_due())
        self.assertNotEqual(secrets.key(), b"k" * 76)
        self.assertEqual(salt.master.SMaster.get_serial(), (5 << 32) + 2)

    def test_saltweir_is_told_no_key_and_cannot_exhaust_the_serial(self):
        shared = sharing.Sharing(self.opts, True, self.store, int, bool, bool)
        shared.told(self, {"active": True, "generation": "", "epoch": 9})
        key = salt.master.SMaster.secrets["aes"]["secret"].value.decode()
        self.assertEqual(set(shared.status()), {"generation", "epoch", "sessions_behind", "problem"})
        self.assertEqual(shared.status()["epoch"], 9)
        self.assertNotIn(key[:8], repr(shared.status()))
        with self.assertRaisesRegex(ValueError, "epoch"):
            shared.told(self, {"active": True, "generation": "", "epoch": 1 << 31})

    def test_only_a_standby_leaves_a_shared_key_when_saltweir_hangs_up(self):
        for active in True, False:
            internals.Secrets(self.opts, self.store, int).lift(1)
            shared = sharing.Sharing(self.opts, True, self.store, int, bool, bool)
            before = shared.status()["generation"]
            shared.told("holder", {"active": active, "generation": before, "epoch": 9})
            shared.told("passive", None)
            shared.left("holder")
            self.assertEqual(shared.status()["generation"], before)
            shared.left("passive")
            self.assertEqual(shared.status()["generation"] == before, active)


class TestSessions(WithFolder):
    def own(self, minion, age):
        (self.folder / minion).write_bytes(b"own")
        os.utime(self.folder / minion, (time.time() - age,) * 2)

    def copy(self, sessions, *minions, age=50):
        stuck = sessions.copy({minion: Session(b"theirs", time.time() - age) for minion in minions}, "identity".__ne__)
        return stuck, {minion: session.key for minion, session in sessions.all().items()}

    def test_a_copy_expires_with_its_original(self):
        sessions = Sessions(str(self.folder), 100, True, time.time())
        self.assertEqual(self.copy(sessions, "old", age=101), (0, {}))
        self.assertEqual(self.copy(sessions, "web", "identity"), (0, {"web": b"theirs"}))
        stat = (self.folder / "web").stat()
        self.assertAlmostEqual(stat.st_mtime, time.time() - 50, delta=20)
        self.assertEqual(stat.st_mode & 0o777, 0o600)

    def test_a_replacement_is_newer_than_what_workers_have_read(self):
        self.own("web", 10)
        before = (self.folder / "web").stat().st_mtime
        self.assertEqual(self.copy(Sessions(str(self.folder), 100, True, time.time()), "web"), (0, {"web": b"theirs"}))
        self.assertGreater((self.folder / "web").stat().st_mtime, before)

    def test_salt_3006_keeps_a_live_key_that_a_worker_has_read(self):
        for minion, age in ("read", 10), ("unread", 10), ("expired", 200):
            self.own(minion, age)
        started = time.time() - 5
        Sessions(str(self.folder), 100, False, started).all()
        for minion in "read", "expired":
            (self.folder / minion).read_bytes()
        # Where the file system keeps no access times, every file may have been read.
        shows_reads = (self.folder / "read").stat().st_atime > 0
        restarted = Sessions(str(self.folder), 100, False, started)
        want = {"read": b"own", "unread": b"theirs" if shows_reads else b"own", "expired": b"theirs"}
        self.assertEqual(self.copy(restarted, *want), (1 if shows_reads else 2, want))


class TestMissedMinions(unittest.TestCase):
    def test_only_a_key_that_came_and_went_unseen_is_missed(self):
        accepted = History().decided(Key(ACCEPTED, "pub"))
        deleted = accepted.decided(NO_KEY)
        again = deleted.decided(Key(ACCEPTED, "other"))
        self.assertTrue(History().has_missed(deleted))
        self.assertTrue(History().has_missed(again))
        self.assertFalse(History().has_missed(accepted))
        self.assertFalse(deleted.has_missed(deleted))
        self.assertFalse(deleted.has_missed(again))
