"""The inventory, over real folders and repositories. It needs git, and a Python that has Salt and GitPython."""

import concurrent.futures
import os
import pathlib
import runpy
import subprocess
import tempfile
import time
import unittest
from unittest import mock

import salt.config
import salt.fileserver
import salt.utils.gitfs
from salt.pillar import git_pillar

Inventory = runpy.run_path(str(pathlib.Path(__file__).parent.parent / "_engines/saltweir/inventory.py"))["Inventory"]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return str(folder)


def names(digests, kind):
    return sorted(f"{env}:{path}" for found, env, path in digests if found == kind)


def differences(one, other):
    return sorted({name for name, _ in one.items() ^ other.items()})


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in pathlib.Path(folder).rglob("*") if "saltweir" not in path.parts}


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.dir = pathlib.Path(folder.name)

    def opts(self, **settings):
        root = tempfile.mkdtemp(dir=self.dir)
        own = {"id": "master", "root_dir": root, "file_roots": {}, "pillar_roots": {}}
        opts = salt.config.apply_master_config({**own, **settings})
        os.makedirs(opts["cachedir"])
        return opts

    def take(self, secret=b"secret", **settings):
        return Inventory(self.opts(**settings), secret).take()


class FilesTest(Case):
    def test_it_lists_what_is_served(self):
        first = write(self.dir / "first", {"top.sls": "1", "a/what?.txt": "", "x.bak": "", ".git/index": ""})
        second = write(self.dir / "second", {"top.sls": "hidden", "b.sls": ""})
        write(self.dir / "envs", {"dev/salt/c.sls": ""})
        os.symlink("nowhere", self.dir / "first/dangling")
        os.mkfifo(self.dir / "first/pipe")
        roots = {"base": [first, second], "__env__": [f"{self.dir}/envs/__env__/salt"]}
        digests = self.take(file_roots=roots, file_ignore_glob=["*.bak"])
        self.assertEqual(names(digests, "file"), ["base:a/what?.txt", "base:b.sls", "base:top.sls", "dev:c.sls"])
        top = ("file", "base", "top.sls")
        self.assertEqual(digests[top], self.take(file_roots={"base": [first]}, hash_type="sha512")[top])
        self.assertNotEqual(digests[top], self.take(b"another", file_roots=roots)[top])
        self.assertNotEqual(digests["file", "base", "b.sls"], digests["file", "base", "a/what?.txt"])

    def test_a_change_shows_at_once_and_nothing_else_is_read_or_written(self):
        root = self.dir / "files"
        opts = self.opts(file_roots={"base": [write(root, {"same": "1", "edited": "1", "gone": "1"})]})
        inventory, cache = Inventory(opts, b"secret"), snapshot(opts["cachedir"])
        with mock.patch("time.time", return_value=time.time() + 10):
            before = inventory.take()
            times = (root / "edited").stat()
            while (root / "edited").stat().st_ctime_ns == times.st_ctime_ns:
                write(root, {"edited": "2", "new": "1"})
            os.utime(root / "edited", ns=(times.st_atime_ns, times.st_mtime_ns))
            (root / "gone").unlink()
            with mock.patch("builtins.open", wraps=open) as opened:
                after = inventory.take()
        self.assertEqual([path for _, _, path in differences(before, after)], ["edited", "gone", "new"])
        self.assertNotIn(str(root / "same"), [call.args[0] for call in opened.call_args_list])
        self.assertEqual(snapshot(opts["cachedir"]), cache)

    def test_it_raises_rather_than_leave_files_out(self):
        with self.assertRaisesRegex(RuntimeError, "backend nosuchfs"):
            self.take(fileserver_backend=["roots", "nosuchfs"])
        inventory = Inventory(self.opts(pillar_roots={"base": [write(self.dir / "p", {"a": ""})]}), b"secret")
        with mock.patch("hashlib.sha1", side_effect=OSError(5, "Input/output error")), self.assertRaises(OSError):
            inventory.take()

    def test_pillar(self):
        litter = dict.fromkeys([".git/HEAD", "sub/.git", "top.sls~", "a/.b.sls.swp", "#top.sls#", ".#top.sls"], "")
        first = write(self.dir / "first", {"top.sls": "1", **litter})
        second = write(self.dir / "second", {"top.sls": "hidden", "a/b.sls": ""})
        digests = self.take(pillar_roots={"base": [first, second, f"{self.dir}/absent"], "dev": [second]})
        self.assertEqual(names(digests, "pillar"), ["base:a/b.sls", "base:top.sls", "dev:a/b.sls", "dev:top.sls"])
        top = ("pillar", "base", "top.sls")
        self.assertEqual(digests[top], self.take(pillar_roots={"base": [first]})[top])

    def test_a_name_that_is_not_utf8_can_be_sent(self):
        digests = self.take(pillar_roots={"base": [write(self.dir / "p", {os.fsdecode(b"\xff"): ""})]})
        self.assertEqual(names(digests, "pillar"), ["base:\\udcff"])

    def test_reactors(self):
        root = write(self.dir / "r", {"a.sls": "", "more/b.sls": "", "unused.sls": ""})
        reactor = [{"a": f"{root}/a.sls"}, {"b": [f"{root}/more/*.sls", f"{root}/absent.sls", "salt://c.sls"]}]
        want = [f":{root}/a.sls", f":{root}/more/b.sls"]
        before = self.take(reactor=reactor)
        self.assertEqual(names(before, "reactor"), want)
        write(self.dir / "r", {"a.sls": "changed", "z.map": repr(reactor)})
        self.assertEqual(differences(before, self.take(reactor=reactor)), [("reactor", "", f"{root}/a.sls")])
        self.assertEqual(names(self.take(reactor=f"{root}/z.map"), "reactor"), [*want, f":{root}/z.map"])


class SettingsTest(Case):
    def test_defaults_and_a_masters_own_settings_are_left_out(self):
        digests = self.take(interface="127.0.0.9", worker_threads=9, auto_accept=False, peer=None, peer_run={})
        self.assertEqual(list(digests), [("version", "", "salt")])

    def test_every_release_gives_the_same_digests(self):
        digests = self.take(
            file_roots={"base": [write(self.dir / "files", {"top.sls": "base: {}"})]},
            nodegroups={"web": ["web1", "or", "web2"], "db": "db*"},
            job_cache=False,
        )
        del digests["version", "", "salt"]
        want = {
            "top.sls": "a309aa2a620e198da665ec8f408a0aef",
            "nodegroups": "c8aec35ebf7d8b8ce308fb8f974904bf",
            "job_cache": "7c788358c28ff42087d1b76e720a2150",
        }
        self.assertEqual({path: digest.hex() for (_, _, path), digest in digests.items()}, want)

    def test_logins_and_the_order_of_keys_do_not_count(self):
        def take(login, branch, peer):
            remote = {f"https://{login}@git.invalid/states": [{"base": branch}, {"privkey": f"/{login}"}]}
            return self.take(gitfs_remotes=[remote], peer=dict.fromkeys(peer, ["test.ping"]))

        self.assertEqual(take("a:1", "main", "xy"), take("b:2", "main", "yx"))
        self.assertEqual(
            differences(take("a:1", "main", "xy"), take("a:1", "next", "x")),
            [("setting", "", "gitfs_remotes"), ("setting", "", "peer")],
        )


class GitTest(Case):
    provider = "gitpython"

    def setUp(self):
        super().setUp()
        salt.utils.gitfs.GitFS.instance_map.clear()
        self.repo = self.dir / "repo"
        self.repo.mkdir()
        self.git("init", "--initial-branch=master")
        self.commit({"states/top.sls": "1", "states/web/init.sls": "1", "README": ""})
        self.git("branch", "dev")

    def git(self, *args, folder=None):
        login = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *login, *args], cwd=folder or self.repo, check=True, capture_output=True)

    def commit(self, files):
        write(self.repo, files)
        self.git("add", ".")
        self.git("commit", "--message=change")

    def test_gitfs(self):
        # With a root, Salt's gitcli provider lists files that it then cannot find.
        root, mounted = ("states", "m") if self.provider == "gitpython" else ("", "m/states")
        local = write(self.dir / "local", {f"{mounted}/top.sls": "local"})
        opts = self.opts(
            fileserver_backend=["roots", "git"],
            file_roots={"base": [local]},
            gitfs_provider=self.provider,
            gitfs_remotes=[{f"file://{self.repo}": [{"root": root}, {"mountpoint": "salt://m"}]}],
        )
        server = salt.fileserver.Fileserver(opts)
        server.update()
        inventory, cache = Inventory(opts, b"secret"), snapshot(opts["cachedir"])
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            before = thread.submit(inventory.take).result()
            self.commit({"states/web/init.sls": "2", "states/top.sls": "2"})
            with mock.patch.object(salt.utils.gitfs.GIT_PROVIDERS[self.provider], "find_file") as find:
                self.assertEqual(thread.submit(inventory.take).result(), before, "it fetched")
            find.assert_not_called()
            self.assertEqual(snapshot(opts["cachedir"]), cache)
            server.update()
            after = thread.submit(inventory.take).result()
        self.assertEqual(differences(before, after), [("file", "base", f"{mounted}/web/init.sls")])

        # What Salt serves, copied to plain folders, is no different.
        for env in server.envs():
            for path in server.file_list({"saltenv": env}):
                write(self.dir / env, {path: pathlib.Path(server.find_file(path, env)["path"]).read_text()})
        copy = self.take(file_roots={env: [str(self.dir / env)] for env in ("base", "dev")})
        self.assertIn(f"dev:{mounted}/top.sls", names(after, "file"))
        self.assertEqual([name for name in differences(after, copy) if name[0] == "file"], [])

    def test_git_pillar(self):
        self.git("clone", "--quiet", ".", "../other")
        url, other = f"file://{self.repo}", f"file://{self.dir}/other"
        remotes = [f"__env__ {url}", {f"master {other}": [{"name": "other"}, {"env": "prod"}]}]
        opts = self.opts(ext_pillar=[{"git": remotes}], git_pillar_provider=self.provider)
        inventory = Inventory(opts, b"secret")
        self.assertEqual(names(inventory.take(), "pillar"), [])
        pillar = salt.utils.gitfs.GitPillar(
            opts, remotes, git_pillar.PER_REMOTE_OVERRIDES, git_pillar.PER_REMOTE_ONLY, git_pillar.GLOBAL_ONLY
        )
        pillar.fetch_remotes()
        before = inventory.take()
        self.assertEqual(names(before, "pillar"), [f"base:master {url}", f"dev:dev {url}", f"prod:master {other}"])

        self.commit({"README": "2"})
        self.git("pack-refs", "--all", folder=pillar.remotes[0].get_cachedir())
        self.assertEqual(inventory.take(), before)
        pillar.fetch_remotes()
        self.assertEqual(differences(before, inventory.take()), [("pillar", "base", f"master {url}")])

    def test_no_login_is_in_a_path(self):
        opts = self.opts(ext_pillar=[{"git": [{"dev https://me:p@ss@git.invalid/p?token=t": [{"name": "p"}]}]}])
        write(pathlib.Path(opts["cachedir"]), {"git_pillar/p/_/.git/refs/remotes/origin/dev": "a" * 40})
        self.assertEqual(names(Inventory(opts, b"secret").take(), "pillar"), ["dev:dev https://git.invalid/p"])


if "gitcli" in salt.utils.gitfs.GIT_PROVIDERS:

    class GitCommandTest(GitTest):
        provider = "gitcli"
