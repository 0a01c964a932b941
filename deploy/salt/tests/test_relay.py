"""How a job gets from the master where it was typed to the minions."""

import itertools
import queue
import socket
import tempfile
import threading
import tracemalloc
import unittest
import unittest.mock

import salt.config
import salt.loader
import salt.master
import support  # noqa: F401  It finds the engine.
from saltweir import jobstore, peers, publisher, relay, settings, tap, tunnel
from saltweir.dispatch import FIND_JOB, Dispatch, Expired, Fleet, Publish, Rules, StillWaiting, narrowed
from saltweir.role import Place, Role


class Origin:
    """The Dispatch of master b, with a clock. Its actions are told in words."""

    def __init__(self, servers, once=False, slow_lists=False):
        self.now, self.probes = 0.0, (f"probe{n}" for n in itertools.count(1))
        self.dispatch = Dispatch("b", Rules(60, once, 6, slow_lists), lambda: next(self.probes))
        self.move(servers)
        self.wait(20)

    def move(self, servers, landing=False, known=True, partial=False):
        self.fleet = Fleet(frozenset(servers), landing, known, partial)
        self.dispatch.locate(self.fleet, self.now)

    def type(self, jid="job", fun="cmd.run", arg=(), minions=("m1", "m2"), ago=0, limited=False):
        load = {"jid": jid, "fun": fun, "arg": arg, "tgt": "*", "tgt_type": "glob", "user": "ann"}
        self.dispatch.typed(self.now - ago, load, {"Minions": minions}, self.now, limited)

    def wait(self, seconds, confirming=True):
        said = []
        for _ in range(round(seconds * 4)):
            self.dispatch.locate(self.fleet, self.now)
            for action in self.dispatch.step(self.now):
                match action:
                    case Publish(by, load, limited=limited):
                        said.append(f"{by} {load['jid']} {','.join(load['tgt'])}" + " limited" * limited)
                        if confirming:
                            self.dispatch.published(load["jid"], by)
                    case StillWaiting(poll):
                        said.append(f"answer {poll}")
                    case Expired(load, minions, sent):
                        said.append(f"{'unsure of' if sent else 'never'} {load['jid']} {','.join(minions)}")
            self.now += 0.25
        return said

    def returns(self, jid, by, *minions, value=None):
        return [self.dispatch.returned(jid, minion, by, value) for minion in minions]


class DispatchTest(unittest.TestCase):
    def test_a_job_goes_once_to_each_other_master_that_serves(self):
        for servers, want in ("a", ["a job *"]), ("b", []), ("abc", ["a job *", "c job *"]):
            o = Origin(servers)
            o.type()
            self.assertEqual(o.wait(6), want)
            o.move("d")
            self.assertEqual(o.wait(100), [])
            self.assertFalse(o.dispatch.is_busy())

    def test_a_job_waits_for_a_master_but_not_past_its_age(self):
        o = Origin("")
        o.type("old")
        self.assertEqual(o.wait(30), [])
        o.type("new")
        o.type("poll", FIND_JOB, ["old"])
        self.assertEqual(o.wait(31), ["answer poll", "never old m1,m2"])
        o.move("b")
        self.assertEqual(o.wait(100), ["b new *"])

    def in_doubt(self, **rules):
        o = Origin("a", **rules)
        o.type(minions=("m1", "m2", "m3"))
        self.assertEqual(o.wait(2), ["a job *"])
        o.returns("job", "a", "m3")
        o.move("b")
        return o

    def test_a_job_in_doubt_goes_again_only_to_a_minion_that_listens_and_lacks_it(self):
        o = self.in_doubt()
        self.assertEqual(o.wait(1), ["b probe1 m1,m2"])
        self.assertEqual(o.returns("probe1", "b", "m1", value={}), [False])
        o.returns("probe1", "b", "m2", value={"pid": 7})
        self.assertEqual(o.wait(100), ["b job m1"])

    def test_a_minion_that_may_have_forgotten_the_jid_is_not_sent_it_again(self):
        def restart(o):
            o.dispatch.restarted("m1")

        def many_jobs(o):
            for _ in range(100):
                o.dispatch.typed_elsewhere()

        for forget in restart, many_jobs, lambda o: o.dispatch.skipped(o.now):
            o = self.in_doubt()
            o.wait(1)
            forget(o)
            o.returns("job", "b", "m2")
            o.returns("probe1", "b", "m1")
            self.assertEqual(o.wait(100), ["unsure of job m1"])

    def test_an_answer_after_the_age_brings_no_job(self):
        o = self.in_doubt()
        self.assertEqual(o.wait(60), ["b probe1 m1,m2", "unsure of job m1,m2"])
        o.returns("probe1", "b", "m1")
        self.assertEqual(o.wait(10), [])

    def test_a_master_that_does_not_confirm_casts_doubt(self):
        o = Origin("a")
        o.type()
        self.assertEqual(o.wait(6, confirming=False), ["a job *", "a probe1 m1,m2"])

    def test_minions_that_are_landing_are_asked_until_they_answer(self):
        o = Origin("a")
        o.move("b", landing=True)
        o.type()
        self.assertEqual(o.wait(4), ["b probe1 m1,m2", "b probe2 m1,m2"])
        o.returns("probe2", "b", "m1")
        self.assertEqual(o.wait(2), ["b job m1", "b probe3 m2"])

    def test_a_large_tcp_fleet_is_asked_less_often_but_still_asked(self):
        for size, slow_lists, probes in (5000, False, 12), (5000, True, 5), (30_000, True, 3):
            o = Origin("a", slow_lists=slow_lists)
            o.type(minions=[f"m{n}" for n in range(size)])
            o.wait(1)
            o.move("b", landing=True)
            self.assertEqual(len(o.wait(25)), probes)

    def test_a_syndic_never_gets_a_job_twice(self):
        self.assertEqual(self.in_doubt(once=True).wait(100), ["unsure of job m1,m2"])
        for away, want in (1, ["unsure of job m1,m2"]), (10, ["b job *"]):  # saltweir may deliver the first itself
            o = Origin("", once=True)
            o.type()
            o.wait(away)
            o.move("b")
            self.assertEqual(o.wait(100), want)

    def test_a_job_that_saltweir_may_have_replayed_is_not_published_whole_again(self):
        o = Origin("")
        o.type()
        o.wait(1)
        o.move("b")
        o.returns("job", "b", "m1")
        self.assertEqual(o.wait(2), ["b probe1 m2"])

    def test_a_last_attempt_that_fails_is_reported(self):
        o = Origin("")
        o.type()
        o.wait(58)
        o.move("a")
        self.assertEqual(o.wait(100, confirming=False), ["a job *", "unsure of job m1,m2"])

    def test_a_shard_that_cannot_be_heard_gets_the_job_later_or_is_reported(self):
        for away, want in (30, ["a probe2 m2", "c probe2 m2"]), (60, ["unsure of job m2"]):
            o = Origin("a")
            o.move("a", partial=True)
            o.wait(20)
            o.type()
            o.returns("job", "a", "m1")
            self.assertEqual(o.wait(10), ["a job *", "a probe1 m2"])
            o.type("poll", FIND_JOB, ["job"], ["m2"])
            self.assertEqual(o.wait(away - 10), ["a poll *", "answer poll"])
            o.move("ac")
            self.assertEqual(o.wait(1), want)

    def test_a_job_that_the_engine_hears_of_late_is_sent_only_if_it_cannot_have_gone_out(self):
        unsure = ["unsure of job m1,m2"]
        for before, after, want in ("a", "a", ["a job *"]), ("b", "b", []), ("a", "b", unsure), ("ab", "ab", unsure):
            o = Origin(before)
            o.move(after)
            o.type(ago=8)
            self.assertEqual(o.wait(100), want)

    def test_only_a_whole_target_needs_its_rights_looked_at(self):
        o = Origin("a")
        o.type(limited=True)
        self.assertEqual(o.wait(6, confirming=False), ["a job * limited", "a probe1 m1,m2"])
        o.returns("probe1", "a", "m1")
        self.assertEqual(o.wait(1), ["a job m1"])

    def test_old_jobs_keep_no_list_of_minions_until_they_are_polled_for(self):
        o, fleet = Origin("b"), [f"m{n}" for n in range(5000)]
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        for n in range(40):
            o.type(str(n), minions=fleet)
            o.wait(61)
        self.assertLess(tracemalloc.get_traced_memory()[0], 3 << 20)
        o.type("poll", FIND_JOB, ["0"], ["m7"])
        o.dispatch.lost(o.now)
        self.assertEqual(o.dispatch.missed(o.now)["0"], {"m7"})

    def test_a_job_typed_while_the_link_was_down_may_have_gone_out(self):
        o = Origin("a")
        o.move("", known=False)
        o.type()
        o.move("a")
        self.assertEqual(o.wait(5), ["a probe1 m1,m2"])

    def test_the_batches_of_one_jid_are_each_delivered(self):
        o = Origin("")
        o.type(minions=["m1"])
        o.type(minions=["m2"])
        o.move("a")
        self.assertEqual(o.wait(100), ["a job *"] * 2)

    def test_the_salt_command_is_kept_waiting_only_for_what_a_lost_master_may_hold(self):
        o = Origin("b")
        o.type()
        o.wait(6)
        o.type("poll1", FIND_JOB, ["job"])
        self.assertEqual((o.wait(11), o.dispatch.missed(o.now)), ([], {}))
        o.returns("job", "b", "m2")
        o.type("poll2", FIND_JOB, ["job"])
        o.dispatch.lost(o.now)
        self.assertEqual((o.wait(1), o.dispatch.missed(o.now)), (["answer poll2"], {"job": {"m1"}}))
        o.wait(60)
        o.type("poll3", FIND_JOB, ["job"])
        self.assertEqual(o.wait(11), [])

    def test_a_narrowed_target_matches_no_minion_that_the_first_did_not(self):
        for kind, target, more in [
            ("grain", "role:front door", {}),
            ("grain", "role|front*", {"delimiter": "|"}),
            ("pillar_pcre", "role:f.*", {}),
            ("compound", "G@role:front* or nobody", {}),
        ]:
            load = narrowed({"tgt_type": kind, "tgt": target, **more}, ["m1", "m2"])
            for minion, role, want in ("m1", "front door", True), ("m2", "back", False), ("m3", "front door", False):
                data = {"role": role}
                opts = {**salt.config.DEFAULT_MINION_OPTS, "id": minion, "grains": data, "pillar": data}
                self.assertEqual(salt.loader.matchers(opts)["compound_match.match"](load["tgt"], opts), want, load)
        self.assertIsNone(narrowed({"tgt_type": "pillar_exact", "tgt": "a:b"}, ["m1"]))


class RelayTest(unittest.TestCase):
    def test_whose_rights_may_be_limited(self):
        acl = {"publisher_acl": {"ann": ["test.*"]}}
        for opts, user, extra, want in [
            ({}, "sudo_ann", {"show_jid": False}, False),
            (acl, "root", {}, False),
            (acl, "ann", {}, True),
            ({}, "bob", {"token": "t"}, True),
            ({}, "bob", {"eauth": "pam"}, True),
            ({}, "root", {"id": "web1"}, True),
            ({"order_masters": True}, "bob", {"eauth": "pam"}, False),
        ]:
            record = {"user": user, "kwargs": extra}
            self.assertIs(relay.is_limited({**salt.config.DEFAULT_MASTER_OPTS, **opts}, record), want, record)

    def test_a_job_that_is_not_to_be_cached_is_not_where_it_is_published(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        opts = salt.config.apply_master_config({"root_dir": folder, "id": "a"})
        store = jobstore.of(opts)
        for jid, extra, want in ("1", {}, {"m1"}), ("2", {"nocache": True}, set()):
            publisher.Publisher(opts, store).save({"jid": jid, "tgt": "*", "Minions": ["m1"], "kwargs": extra})
            store.save_result(jid, "m1", {"return": "secret"})
            self.assertEqual(store.returned(jid), want)

    def test_a_master_serves_if_any_saltweir_has_minions_on_it(self):
        role = Role()
        role.told("large", False, 9, Place(False, False, 1))
        role.told("passive", True, 0, Place(True, False, 1))
        self.assertEqual(role.place(), Place(False, False, 1))
        role.told("small", True, 1, Place(True, False, 1))
        self.assertEqual(role.place(), Place(True, False, 1))
        role.told("passive", False, 0, Place(False, True, 1))
        self.assertEqual(role.place(), Place(True, True, 1))


class SettingsTest(unittest.TestCase):
    def test_a_cluster_relays_nothing_and_a_job_has_some_time(self):
        def read(given, **opts):
            return settings.read({**salt.config.DEFAULT_MASTER_OPTS, **opts, "saltweir": given})

        self.assertEqual([read({}).relay, read({}, cluster_id="one").relay], [True, False])
        self.assertRaisesRegex(ValueError, "at least 5", read, {"relay_max_age": 0})


class Script:
    """A tunnel.Channel whose other end says these things, and then hangs up."""

    def __init__(self, *messages):
        self.messages, self.sent = list(messages), []

    def send(self, message):
        self.sent.append(message)

    def receive(self):
        if not self.messages:
            raise ConnectionResetError
        return message() if callable(message := self.messages.pop(0)) else message


class PeersTest(unittest.TestCase):
    def answer_with(self, *notes):
        b = peers.Peers(lambda: ["earlier"], lambda *_: None)
        channel = Script(lambda: [b.send(to, note) for to, note in notes] and {"after": -1})
        self.assertRaises(ConnectionResetError, b.serve, channel, tunnel.Peer("", "a"))
        return {**channel.sent[0], "notes": [list(note) for note in channel.sent[0]["notes"]]}

    def pulled(self, *answers):
        taken = []
        a = peers.Peers(list, lambda _, notes: taken.extend(notes))
        for answer in answers:
            self.assertRaises(ConnectionResetError, a.pull, Script(answer), tunnel.Peer("", "b"))
        return [note for note in taken if note.kind != "earlier job"]

    def test_a_note_reaches_its_master_once_over_any_number_of_tunnels(self):
        answer = self.answer_with(("a", peers.Note("publish", "1")), ("c", peers.Note("publish", "2")))
        self.assertEqual([note.name for note in self.pulled(answer, answer)], ["1"])

    def test_a_note_that_is_held_back_gains_no_time(self):
        with unittest.mock.patch.object(peers, "time") as time:
            clock = time.monotonic
            clock.return_value = 1000.0
            answer = self.answer_with(("a", peers.Note("publish", "1", until=1005.0)))
            clock.return_value = 7.0

            def an_hour_later():
                clock.return_value += 3600
                return answer

            self.assertEqual(self.pulled(an_hour_later)[0].until, 12.0)

    def test_ends_that_do_not_belong_together_are_refused(self):
        good = {"topic": "jobs/1", "end": "pull", "run": "b"}
        self.assertEqual(tunnel.meet(Script(good), "jobs/1", "serve", "a"), "b")
        for wrong in {"topic": "keys/1"}, {"end": "serve"}, {"run": "a"}:
            self.assertRaises(ConnectionAbortedError, tunnel.meet, Script(good | wrong), "jobs/1", "serve", "a")


class TapTest(unittest.TestCase):
    def test_a_worker_publishes_whether_or_not_the_engine_listens(self):
        class ClearFuncs:
            def _prep_pub(self, minions, jid, clear_load, extra, missing):
                return {"jid": jid}

            def _send_pub(self, load):
                return load

        def publish():
            return worker._send_pub(worker._prep_pub({"m1"}, "1", {"cmd": "publish"}, {}, []) | {"auth_list": ["x"]})

        folder, heard = self.enterContext(tempfile.TemporaryDirectory()), queue.Queue()
        self.enterContext(unittest.mock.patch.object(salt.master, "ClearFuncs", ClearFuncs))
        tap.install()
        self.assertFalse(tap.is_installed(), "the workers would not have it")
        worker = ClearFuncs()
        worker.opts = {"sock_dir": folder}
        self.assertEqual(publish(), load := {"jid": "1", "auth_list": ["x"]})

        listener = socket.create_server(tap.path(worker.opts), family=socket.AF_UNIX)
        threading.Thread(target=tap.follow, args=(listener, lambda *job: heard.put(job)), daemon=True).start()
        for cut in b"", tap.pack([0.0, load, {}])[:-3]:
            with socket.socket(socket.AF_UNIX) as killed:
                killed.connect(tap.path(worker.opts))
                killed.sendall(cut)
        self.assertEqual(publish(), load)
        self.assertEqual(heard.get(timeout=30)[1:], (load, {"cmd": "publish", "Minions": ["m1"]}))
