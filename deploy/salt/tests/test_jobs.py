"""The mirror of jobs, between two of Salt's own default job caches."""

import functools
import os
import tempfile
import time
import unittest.mock

import salt.config
import salt.loader
import salt.utils.jid
import support
from saltweir import jobstore, shape
from saltweir.jobs import Jobs
from saltweir.problems import Problems

JID = time.strftime("%Y%m%d%H%M%S000000", time.gmtime())
LOAD = {"jid": JID, "fun": "test.ping", "arg": [], "tgt": "*", "tgt_type": "glob", "user": "root"}


class JobsTest(unittest.TestCase):
    store = jobstore.Returner

    def master(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        opts = {**salt.config.DEFAULT_MASTER_OPTS, "cachedir": folder.name, "extension_modules": folder.name}
        # Salt's loaders in one process share their modules, and so their settings, unless they are named apart.
        loader = functools.partial(salt.loader.returners, loaded_base_name=os.path.basename(folder.name))
        with unittest.mock.patch("salt.loader.returners", loader):
            store = self.store(opts)
        jobs = Jobs(store, 86400, lambda *_: None, Problems())
        jobs.salt, jobs.folder = store._call, folder.name
        return jobs

    def setUp(self):
        self.a, self.b = self.master(), self.master()

    def publish(self, master, jid=JID):
        master.salt("prep_jid", False, passed_jid=jid)
        master.salt("save_load", jid, {**LOAD, "jid": jid}, ["web", "db"])
        self.assertEqual(master.look([f"{jid}/"]), [])

    def returns(self, master, minion):
        load = {"jid": JID, "id": minion, "fun": "test.ping", "return": minion, "retcode": 0, "out": "txt"}
        self.assertEqual(master.look([f"{JID}/{minion}"]), [f"{JID}/{minion}"])
        master.salt("prep_jid", False, passed_jid=JID)
        if not master.salt("get_load", JID):
            master.salt("save_load", JID, load)
        master.salt("returner", load)
        self.assertEqual(master.look([f"{JID}/{minion}"]), [])

    def test_a_job_and_its_returns_are_copied(self):
        self.publish(self.a)
        self.returns(self.a, "web")
        self.assertTrue(support.pull(self.b, self.a))
        self.assertEqual(self.b.salt("get_load", JID), {**LOAD, "Minions": ["db", "web"]})
        self.assertEqual(self.b.salt("get_jid", JID), {"web": {"return": "web", "retcode": 0, "out": "txt"}})

    def test_a_sweep_finds_what_no_event_told_of_but_not_what_is_too_old_to_keep(self):
        for jid in JID, "20200101000000000000":
            self.a.salt("prep_jid", False, passed_jid=jid)
            self.a.salt("save_load", jid, {**LOAD, "jid": jid}, ["web"])
        list(self.a.sweep())
        support.pull(self.b, self.a)
        self.assertEqual(list(self.b.salt("get_jids")), [JID])

    def test_a_name_that_is_a_path_is_refused(self):
        for name in f"{JID}/../x", f"{JID}/.load.p", "../x/web", JID, 7:
            with self.assertRaises(shape.Malformed):
                self.b.apply([[name, b"\x80"]])
            with self.assertRaises(shape.Malformed):
                self.b.read(name)


class LocalCacheTest(JobsTest):
    store = jobstore.LocalCache

    def test_a_return_that_a_kill_cut_short_is_made_whole(self):
        self.publish(self.a)
        self.returns(self.a, "web")
        os.makedirs(os.path.join(salt.utils.jid.jid_dir(JID, self.b.folder + "/jobs", "sha256"), "web"))
        support.pull(self.b, self.a)
        self.assertEqual(list(self.b.salt("get_jid", JID)), ["web"])

    def test_a_load_that_a_kill_left_without_its_minions_is_made_readable(self):
        self.a.salt("prep_jid", False, passed_jid=JID)
        self.a.salt("save_load", JID, LOAD, ["web"])
        folder = salt.utils.jid.jid_dir(JID, os.path.join(self.a.folder, "jobs"), "sha256")
        os.remove(f"{folder}/.minions.p")
        list(self.a.sweep())
        self.assertFalse(os.path.exists(f"{folder}/.minions.p"), "Salt may be about to write it")
        os.utime(f"{folder}/.load.p", (time.time() - 60,) * 2)
        list(self.a.sweep())
        support.pull(self.b, self.a)
        self.assertEqual([master.salt("get_load", JID) for master in (self.a, self.b)], [LOAD, LOAD])

    def test_so_is_one_whose_list_is_an_empty_file(self):
        self.publish(self.a)
        folder = salt.utils.jid.jid_dir(JID, os.path.join(self.a.folder, "jobs"), "sha256")
        os.truncate(f"{folder}/.minions.p", 0)
        os.utime(f"{folder}/.load.p", (time.time() - 60,) * 2)
        list(self.a.sweep())
        self.assertEqual(self.a.salt("get_load", JID), LOAD)

    def test_both_end_with_the_real_load_and_the_returns_from_either_side(self):
        self.publish(self.a)
        self.returns(self.a, "web")
        self.returns(self.b, "db")
        self.assertTrue(support.pull(self.a, self.b) and support.pull(self.b, self.a))
        for master in self.a, self.b:
            self.assertEqual(master.salt("get_load", JID), {**LOAD, "Minions": ["db", "web"]})
            wanted = {minion: {"return": minion, "retcode": 0, "out": "txt"} for minion in ("web", "db")}
            self.assertEqual(master.salt("get_jid", JID), wanted)
        self.assertEqual(self.a.digests(), self.b.digests())
