"""The engine's smaller parts."""

import base64
import concurrent.futures
import os
import socket
import tempfile
import unittest

import salt.config
import salt.crypt
import salt.payload
import support  # noqa: F401  It finds the engine.
from saltweir import keystore, server, settings, tls, wire
from saltweir.drift import Drift
from saltweir.feed import Feed
from saltweir.kept import Kept
from saltweir.role import Role
from saltweir.summaries import Summaries
from saltweir.table import Table
from saltweir.tunnel import Refusal

KEY = base64.b64encode(bytes(range(32))).decode()


class PartsTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = folder.name

    def file(self, name, text):
        path = os.path.join(self.folder, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w", encoding="utf-8", newline="") as file:
            file.write(text)
        return path

    def test_a_key_file_reads_as_people_type_it(self):
        for text in KEY, f"\ufeff# the link\r\n\r\n  {KEY} \r\n", f"{KEY}  # old\n":
            self.assertEqual(tls.read_keys(self.file("key", text)), [bytes(range(32))])
        for text in "", KEY[:-4], f"{KEY}\n" * 3, "sécret":
            with self.assertRaisesRegex(ValueError, "saltweir link-key"):
                tls.read_keys(self.file("key", text))

    def test_masters_with_different_secrets_are_told_so(self):
        def handshake(end, context, *name):
            with end:
                try:
                    sealed = server.LinkPort._sealed(lambda: wire.Sealed(end, context, *name))
                    sealed.send({"said": 1})
                    return sealed.receive()
                except Refusal as refusal:
                    return "seal_key_file" in str(refusal)

        for secret, outcome in (b"old", {"said": 1}), (b"other", True):
            here, there = socket.socketpair()
            with concurrent.futures.ThreadPoolExecutor() as threads:
                served = threads.submit(handshake, there, tls.server([b"new", b"old"], tls.SEAL))
                pulled = handshake(here, tls.client(secret, tls.SEAL), tls.server_name(secret, tls.SEAL))
            self.assertEqual((pulled, served.result()), (outcome, outcome))

    def test_settings(self):
        def read(given, **opts):
            opts = {"master_job_cache": "local_cache", "job_cache": True, "ext_job_cache": "", **opts}
            return settings.read({**opts, "saltweir": {"link_key_file": "k", "url": "u", **given}})

        self.assertEqual(read({}).mirror, settings.KINDS)
        self.assertEqual(read({"mirror": {"pillar": False}}, master_job_cache="pgjsonb").mirror, settings.KINDS[:3])
        self.assertEqual(read({}, cluster_id="one").mirror, ())
        for given, message in [
            ({"mirror": {"Pillar": False}}, "no setting 'Pillar'"),
            ({"link_port": "4507"}, "make it a whole number"),
            ({"link_port": 0}, "must be a port"),
            ({"share_keys": "yes"}, "make it true or false"),
        ]:
            with self.assertRaisesRegex(ValueError, message):
                read(given)

    def test_one_bad_file_hides_no_other_key(self):
        opts = {**salt.config.DEFAULT_MASTER_OPTS, "pki_dir": self.folder, "cachedir": self.folder, "__role": "master"}
        self.file("minions/web", "key")
        with open(self.file("minions/bad", ""), "wb") as file:
            file.write(b"\xff")
        os.symlink("loop", os.path.join(self.folder, "minions", "loop"))
        for store in keystore.KeyFolders, keystore.KeyCache:
            self.assertEqual(store({**opts, "id": "a"}).all()["web"], ("accepted", "key"))

    def test_a_copied_key_has_the_text_that_salt_3008_takes_its_fingerprint_of(self):
        opts = {**salt.config.DEFAULT_MASTER_OPTS, "pki_dir": self.folder, "cachedir": self.folder, "__role": "master"}
        keystore.KeyCache({**opts, "id": "a"}).write("web", keystore.Key("pending", "one\ntwo"))
        with open(os.path.join(self.folder, "minions_pre", "web")) as file:
            self.assertEqual(file.read(), "one\ntwo")

    def test_a_feed_is_bounded_and_says_what_a_reader_missed(self):
        feed = Feed(10)
        for n in range(1, 12):
            feed.add(n)
        page = feed.after(0, 3)
        self.assertEqual((page.items, page.seq, page.missed, page.more), ([3, 4, 5], 5, 2, True))
        page = feed.after(page.seq, 100)
        self.assertEqual((page.items[-1], page.seq, page.missed, page.more), (11, 11, 0, False))

    def test_a_table_outlasts_its_process_and_a_damaged_one_is_set_aside(self):
        table = Table(path := os.path.join(self.folder, "new", "table.db"))
        table.put("kept", [1, "a"])
        table.put("gone", None)
        table.commit()
        table.put("uncommitted", 1)
        table.close()
        table = Table(path)
        self.assertTrue(table.is_in_place())
        os.remove(path)
        self.assertFalse(table.is_in_place())
        self.assertEqual(table.take(), {"kept": [1, "a"]})
        table.close()
        self.assertEqual(Table(self.file("bad.db", "x" * 5000)).take(), {})
        self.assertTrue(os.path.exists(os.path.join(self.folder, "bad.db.damaged")))

    def test_drift_names_what_differs_and_since_when(self):
        now = 1.0
        here, there = Drift(lambda: now), Drift()
        there.own({("file", "base", "a"): b"1", ("file", "base", "b"): b"1"})
        here.take("peer", there.offer())
        self.assertFalse(here.report[0]["compared"])
        here.own({("file", "base", "a"): b"2"})
        now = 2.0
        here.own({("file", "base", "a"): b"3", ("pillar", "base", "c"): b"1"})
        found = [(row["path"], row["how"], row["since"]) for row in here.report[0]["differences"]]
        self.assertEqual(found, [("a", "differs", 1), ("b", "only_there", 1), ("c", "only_here", 2)])

    def test_the_saltweir_that_has_the_minions_is_believed_while_it_polls(self):
        now = 0.0
        role = Role(lambda: now)
        role.told("holder", False, 5)
        role.told("passive", True, 0)
        self.assertIs(role.active(), False)
        now = 6.0
        self.assertIsNone(role.active())

    def test_a_summary_holds_no_argument_and_no_result(self):
        summaries = Summaries()
        event = {"fun": ["a.b", "c.d"], "arg": ["secret"], "return": "secret", "tgt": ["web"], "minions": ["web", 7]}
        summaries.job("1", event)
        summaries.returned("1", "web", {**event, "success": {"a.b": True, "c.d": False}, "retcode": [0, 2]})
        summaries.run("2", {**event, "fun_args": ["secret"]})
        job, returned, _ = told = summaries.feed.after(0, 1 << 20).items
        self.assertNotIn("secret", repr(told))
        self.assertEqual((job["fun"], job["tgt"], job["minions"]), ("a.b,c.d", "web", ["web"]))
        self.assertEqual((returned["success"], returned["retcode"]), (False, 2))

    def test_only_a_return_that_the_master_has_is_a_repeat(self):
        session = salt.crypt.Crypticle.generate_key_string()
        self.file("sessions/web", session)
        kept = Kept({"cachedir": self.folder}, lambda jid, minions: {"web"} if jid in ("1", "req") else set())
        kept.fired("2", "web")

        def judge(minion="web", **load):
            sealed = salt.crypt.Crypticle({}, session).dumps({"cmd": "_return", "id": "web", **load})
            return kept.judge(salt.payload.dumps({"enc": "aes", "version": 3, "id": minion, "load": sealed}))

        self.assertEqual([list(judge(jid=jid)) for jid in ("1", "2", "3", "req")], [["repeat"], ["later"], [], []])
        self.assertEqual(judge(jid="1", cmd="_minion_event"), {})
        self.assertEqual(judge(minion="../sessions/web", jid="1"), {})
        self.assertEqual(kept.judge(b"\xc1"), {})
