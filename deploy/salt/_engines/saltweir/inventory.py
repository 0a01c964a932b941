"""What this master serves, as digests that another master can compare with its own.

It only reads: it fetches nothing, and takes none of the locks of roots, gitfs or git_pillar.
"""

import base64
import errno
import glob
import hashlib
import hmac
import json
import os
import re
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import salt.config
import salt.fileserver
import salt.utils.data
import salt.utils.yaml
import salt.version

# These change what minions or operators get. Each has one default in every supported release, or none in any.
SETTINGS = """
    reactor nodegroups master_tops master_tops_first order_masters
    ext_pillar ext_pillar_first on_demand_ext_pillar pillarenv pillarenv_from_saltenv pillar_opts pillar_cache
    pillar_cache_ttl pillar_merge_lists pillar_source_merging_strategy pillar_includes_override_sls
    pillar_safe_render_error decrypt_pillar decrypt_pillar_default decrypt_pillar_delimiter decrypt_pillar_renderers
    git_pillar_base git_pillar_branch git_pillar_env git_pillar_fallback git_pillar_root git_pillar_includes
    state_top state_top_saltenv top_file_merging_strategy env_order default_top saltenv failhard state_auto_order
    state_events state_aggregate renderer renderer_whitelist renderer_blacklist jinja_env jinja_sls_env
    jinja_lstrip_blocks jinja_trim_blocks
    fileserver_backend fileserver_followsymlinks fileserver_ignoresymlinks file_ignore_regex file_ignore_glob
    file_recv file_recv_max_size gitfs_remotes gitfs_base gitfs_root gitfs_mountpoint gitfs_fallback gitfs_saltenv
    gitfs_saltenv_whitelist gitfs_saltenv_blacklist gitfs_ref_types gitfs_disable_saltenv_mapping
    hgfs_remotes svnfs_remotes
    peer peer_run mine_get publisher_acl publisher_acl_blacklist sudo_acl external_auth token_expire
    netapi_enable_clients
    auto_accept open_mode max_minions rotate_aes_key allow_minion_key_revoke master_sign_pubkey sign_pub_messages
    require_minion_sign_messages drop_messages_signature_fail publish_signing_algorithm minimum_auth_version
    job_cache master_job_cache ext_job_cache keep_jobs keep_jobs_seconds event_return cache minion_data_cache
    enforce_mine_cache preserve_minion_cache
""".split()

# Two checkouts of one commit differ in these.
_BOOKKEEPING = re.compile(r"(^|/)(\.git|\.hg|\.svn|__pycache__)(/|$)")
_LITTER = re.compile(r"(~|(^|/)(\..*\.sw[a-p]|\.#[^/]*|#[^/]*#|\.DS_Store))$")

# Each master may have a login of its own for a remote.
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_LOGIN_OPTIONS = ("user", "password", "pubkey", "privkey", "passphrase")

_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)

# A file that changes twice within one tick of its file system's clock keeps its times.
_TICK = 2.0

# An environment, a path, and a text that stands for the content.
_Entry = tuple[str, str, str]


class Inventory:
    """Takes stock of one master. It is for one thread."""

    def __init__(self, opts: dict[str, Any], secret: bytes) -> None:
        self._opts = opts
        self._secret = secret
        self._contents = _Contents()
        self._servers: dict[str, Any] = {}
        self._gitfs: _GitFS | None = None

    def take(self) -> dict[tuple[str, str, str], bytes]:
        """Maps each (kind, environment, path) to a digest, or raises if something cannot be told."""
        kinds = {
            "file": self._files(),
            "pillar": self._pillar(),
            "reactor": self._reactors(),
            "setting": self._settings(),
            "version": iter([("", "salt", salt.version.__version__)]),
        }
        digests: dict[tuple[str, str, str], bytes] = {}
        for kind, entries in kinds.items():
            for env, path, content in entries:
                name = (kind, _printable(env), _printable(path))
                # Salt serves a path from the first backend or root that has it.
                if content and name not in digests:
                    digests[name] = hmac.digest(self._secret, json.dumps([*name, content]).encode(), "sha256")[:16]
        self._contents.forget_unused()
        return digests

    def _files(self) -> Iterator[_Entry]:
        servers = {backend: self._server(backend) for backend in self._opts["fileserver_backend"]}
        envs = {env for server in servers.values() for env in server.envs()}
        if "roots" in servers:
            envs.update(_environments(self._opts["file_roots"]))
        for backend, server in servers.items():
            if backend == "gitfs":
                self._gitfs = self._gitfs or _GitFS(self._opts)
                yield from self._gitfs.files(envs)
                continue
            # Fileserver.find_file would take a "?" in a name for a query, and on 3008 it logs each call.
            find = server.servers[f"{backend}.find_file"]
            for env in envs:
                for path in server.file_list({"saltenv": env}):
                    if not _BOOKKEEPING.search(path) and (found := find(path, env).get("path")):
                        yield env, path, self._contents.of(found)

    def _server(self, backend: str) -> Any:
        if backend not in self._servers:
            opts = {**self._opts, "fileserver_backend": [backend]}
            if backend == "roots":
                # A list that was left in the master's own cache would hide new files from minions for a while.
                opts.update(cachedir=os.path.join(opts["cachedir"], "saltweir"), fileserver_list_cache_time=0)
            server = salt.fileserver.Fileserver(opts)
            if not server.backends():
                raise RuntimeError(f"Salt cannot load the fileserver backend {backend}; the master's log says why")
            self._servers[backend] = server
        return self._servers[backend]

    def _pillar(self) -> Iterator[_Entry]:
        for env, roots in _environments(self._opts["pillar_roots"]).items():
            for root in roots:
                for path in _walk(root):
                    if not _LITTER.search(path):
                        yield env, path, self._contents.of(os.path.join(root, path))
        for source in self._opts.get("ext_pillar") or []:
            if isinstance(source, Mapping):
                for remote in source.get("git") or []:
                    yield from _git_pillar(self._opts, remote)

    def _reactors(self) -> Iterator[_Entry]:
        reactors = self._opts.get("reactor")
        if isinstance(reactors, str):
            content = self._contents.of(reactors)
            yield "", reactors, content
            if not content:
                return
            with open(reactors, encoding="utf-8") as file:
                reactors = salt.utils.yaml.safe_load(file)
        for reactor in reactors or []:
            for patterns in reactor.values() if isinstance(reactor, Mapping) else []:
                for pattern in [patterns] if isinstance(patterns, str) else patterns or []:
                    if os.path.isabs(pattern):
                        for path in glob.glob(pattern):
                            yield "", path, self._contents.of(path)

    def _settings(self) -> Iterator[_Entry]:
        for name in SETTINGS:
            logins = name == "ext_pillar" or name.endswith("_remotes")
            value = _plain(self._opts.get(name), logins)
            default = _plain(salt.config.DEFAULT_MASTER_OPTS.get(name), logins)
            if value != default and (value or default):
                yield "", name, json.dumps(value, sort_keys=True, default=str)


class _Contents:
    """Names a file's content as git does, so that a file from gitfs need not be read to be compared."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, ...], str] = {}
        self._used: set[tuple[int, ...]] = set()

    def of(self, path: str) -> str:
        """Returns "" if there is no such file."""
        try:
            info = os.stat(path)
            if not stat.S_ISREG(info.st_mode):
                return ""
            version = (info.st_dev, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
            self._used.add(version)
            if version in self._known:
                return self._known[version]
            settled = abs(time.time() - info.st_ctime) > _TICK
            blob = hashlib.sha1(b"blob %d\0" % info.st_size, usedforsecurity=False)
            with open(path, "rb") as file:
                while chunk := file.read(1 << 20):
                    blob.update(chunk)
        except PermissionError:
            return "unreadable"  # The master's workers cannot serve it either.
        except OSError as error:
            if error.errno in _ABSENT:
                return ""
            raise
        if settled:
            self._known[version] = blob.hexdigest()
        return blob.hexdigest()

    def forget_unused(self) -> None:
        self._known = {version: name for version, name in self._known.items() if version in self._used}
        self._used = set()


class _GitFS:
    """Asks gitfs's remotes for their blobs.

    The backend's own find_file would write every file of every branch and tag to the master's cache.
    """

    def __init__(self, opts: dict[str, Any]) -> None:
        from salt.fileserver import gitfs as backend
        from salt.utils.gitfs import GitFS

        self._gitfs = GitFS(
            opts,
            opts["gitfs_remotes"],
            per_remote_overrides=backend.PER_REMOTE_OVERRIDES,
            per_remote_only=backend.PER_REMOTE_ONLY,
        )
        self._known: dict[tuple[Any, ...], list[_Entry]] = {}

    def files(self, envs: set[str]) -> Iterator[_Entry]:
        exposed = self._gitfs.envs()
        known = {}
        for place, remote in enumerate(self._gitfs.remotes):
            branches, tags = _refs(remote.get_cachedir())
            for env in envs:
                if env in exposed or remote.fallback:
                    names = (remote.ref(env), remote.fallback)
                    # An environment that is tied to a commit has no ref, and may arrive with any fetch.
                    commits = [refs[name] for name in names for refs in (branches, tags) if name in refs]
                    version = (place, env, *(commits or sorted([*branches.values(), *tags.values()])))
                    known[version] = self._known.get(version) or list(self._blobs(remote, env))
                    yield from known[version]
        self._known = known

    @staticmethod
    def _blobs(remote: Any, env: str) -> Iterator[_Entry]:
        for path in remote.file_list(env)[0]:
            inner = os.path.join(remote.root(env), path[len(remote.mountpoint(env)) :].lstrip("/"))
            blob, name, _ = remote.find_file(inner, env)
            if blob is not None:
                yield env, path, str(name)


def _git_pillar(opts: dict[str, Any], remote: Any) -> Iterator[_Entry]:
    """Reads the commits in a remote's clone. To make Salt's own object for it could set off a fetch."""
    options: dict[str, Any] = {}
    if isinstance(remote, Mapping):
        remote, listed = next(iter(remote.items()))
        options = salt.utils.data.repack_dictlist(_plain(listed, logins=False))
    branch, url = remote.split(None, 1) if " " in remote else (opts["git_pillar_branch"], remote)
    base = str(options.get("base", opts["git_pillar_base"]))

    hashed = base64.b64encode(hashlib.new(opts["hash_type"], remote.encode()).digest()).decode().replace("/", "_")
    clone = "_"
    if branch == "__env__":
        # Each environment has a clone. The master keeps this one current, and it has every branch.
        env = opts.get("pillarenv") or opts.get("saltenv") or "base"
        clone = str(options.get("all_saltenvs", base if env == "base" else env))
    branches, tags = _refs(os.path.join(opts["cachedir"], "git_pillar", str(options.get("name", hashed)), clone))
    commits = {**tags, **branches}

    if branch != "__env__":
        fallback = options.get("fallback", opts["git_pillar_fallback"])
        commits = {branch: commits.get(branch) or commits.get(fallback, "")}
    elif "all_saltenvs" in options:
        commits = {clone: commits.get(clone, "")}
    for name, commit in commits.items():
        env = options.get("env") or opts["git_pillar_env"] or ("base" if name == base else name)
        yield str(env), f"{name} {_LOGIN.sub('', url).partition('?')[0]}", commit


def _refs(clone: str) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the branches and the tags that a clone has fetched. A master with pygit2 may have no git to ask."""
    if os.path.isdir(os.path.join(clone, ".git")):
        clone = os.path.join(clone, ".git")
    if os.path.isdir(os.path.join(clone, "reftable")):
        raise RuntimeError(f"cannot read the refs in {clone}; run `git refs migrate --ref-format=files` there")
    refs = {}
    # Git packs a ref before it removes the loose one, so in this order none is missed.
    for name in _walk(os.path.join(clone, "refs")):
        if not name.endswith(".lock") and (commit := _text(os.path.join(clone, "refs", name)).strip()):
            refs["refs/" + name] = commit
    for commit, name in re.findall(r"^([0-9a-f]+) (.+)$", _text(os.path.join(clone, "packed-refs")), re.MULTILINE):
        refs.setdefault(name, commit)
    refs.pop("refs/remotes/origin/HEAD", None)

    def under(prefix: str) -> dict[str, str]:
        return {name.removeprefix(prefix): commit for name, commit in refs.items() if name.startswith(prefix)}

    return under("refs/remotes/origin/"), under("refs/tags/")


def _text(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="surrogateescape") as file:
            return file.read()
    except FileNotFoundError:
        return ""


def _environments(roots: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Adds the environments for which `__env__` finds a folder."""
    found = {str(env): list(folders) for env, folders in roots.items()}
    patterns = found.get("__env__", [])
    for pattern in patterns:
        if "__env__" in pattern:
            head, _, tail = os.path.normpath(pattern).partition("__env__")
            suffix = tail.partition("/")[0]
            for folder in glob.glob(f"{glob.escape(head)}*{glob.escape(suffix)}/"):
                env = folder[len(head) : -len(suffix) - 1]
                found.setdefault(env, [other.replace("__env__", env) for other in patterns])
    return found


def _walk(root: str) -> Iterator[str]:
    """Lists the files under a folder, by their paths from it."""

    def check(error: OSError) -> None:
        if error.errno not in (*_ABSENT, errno.EACCES):
            raise error

    for folder, folders, files in os.walk(root, onerror=check, followlinks=True):
        folders[:] = [name for name in folders if not _BOOKKEEPING.search(name)]
        for name in files:
            if not _BOOKKEEPING.search(name):
                yield os.path.relpath(os.path.join(folder, name), root)


def _plain(value: Any, logins: bool) -> Any:
    """Turns Salt's own containers into dicts and lists. If the value may hold logins, they are left out."""
    if isinstance(value, str):
        return _LOGIN.sub("", value) if logins else value
    if isinstance(value, Mapping):
        return {
            _plain(str(key), logins): _plain(item, logins)
            for key, item in value.items()
            if not (logins and key in _LOGIN_OPTIONS)
        }
    if isinstance(value, Sequence):
        return [item for item in (_plain(item, logins) for item in value) if not (logins and item == {})]
    return value


def _printable(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, and could then not be sent."""
    return name.encode("utf-8", "backslashreplace").decode()
