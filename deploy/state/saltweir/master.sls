#!py
"""Links a master to saltweir: the extension, the link key and a file in master.d. See pillar.example."""

import glob
import os
import re

# The renderer gives the name "salt" another meaning.
from salt.config import include_config, load_config
from salt.utils.dictupdate import update
from salt.utils.yaml import safe_dump

CONFIG = "/etc/salt/master"
DROP_IN = "/etc/salt/master.d/saltweir-link.conf"
KEY_FILE = "/etc/salt/saltweir-link.key"
# It is not Salt's own folder for extensions, which saltutil.sync_all would empty.
EXTENSION = "/usr/local/lib/saltweir/salt"


def refuse(reason):
    return {"saltweir-master": {"test.fail_without_changes": [{"name": reason}]}}


def has_engine(config):
    engines = config.get("engines") or []
    return any("saltweir" in (engine if isinstance(engine, dict) else [engine]) for engine in engines)


def run():
    # For this renderer, Salt 3008 masks what pillar.get returns.
    pillar = __salt__["pillar.raw"]("saltweir") or {}
    own = pillar.get("master") or {}
    keys = pillar.get("link_key") or []
    keys = keys if isinstance(keys, list) else [keys]
    if len(keys) not in (1, 2) or not all(re.fullmatch("[A-Za-z0-9+/]{43}=", str(key).strip()) for key in keys):
        return refuse("the pillar's saltweir:link_key must be a key from `saltweir link-key`, or a list of two")

    # Salt merges the files of master.d with each other. What they set replaces what
    # the main file sets, and is in turn replaced by what the main file includes.
    main = load_config(CONFIG, "SALT_MASTER_CONFIG", CONFIG)
    pattern = os.path.join(os.path.dirname(CONFIG), main.get("default_include", "master.d/*.conf"))
    if os.path.dirname(pattern) != os.path.dirname(DROP_IN):
        return refuse(f"{CONFIG} sets default_include, so the master would not read {DROP_IN}; link it by hand")
    others = include_config([path for path in sorted(glob.glob(pattern)) if path != DROP_IN], CONFIG, False)
    included = include_config(main.get("include"), CONFIG, False)

    wanted = {"module_dirs": [EXTENSION], "saltweir": {**(own.get("settings") or {}), "link_key_file": KEY_FILE}}
    if not has_engine({**main, **others, **included}):
        wanted["engines"] = [{"saltweir": {}}]
    if hidden := sorted(set(wanted) & set(included)):
        return refuse(f"a file that {CONFIG} includes sets {', '.join(hidden)}; move that to master.d")
    kept = {name: main[name] for name in wanted if main.get(name) and name not in others}
    drop_in = update(kept, wanted, merge_lists=True)

    # The master reads both files after it has become this user.
    secret = [{"user": {**main, **others, **included}.get("user", "root")}, {"mode": "0600"}, {"show_changes": False}]
    source = own.get("extension", "salt://saltweir/extension")
    states = {
        f"saltweir-master-{kind}": {
            "file.recurse": [
                {"name": f"{EXTENSION}/_{kind}"},
                {"source": f"{source}/_{kind}"},
                {"dir_mode": "0755"},
                {"file_mode": "0644"},
                {"clean": True},
                {"exclude_pat": "*__pycache__*"},
                {"require": [{"file": "saltweir-master-folder"}]},
            ]
        }
        for kind in ("engines", "runners")
    }
    extension = [{"file": name} for name in states]
    states["saltweir-master-folder"] = {"file.directory": [{"name": EXTENSION}, {"mode": "0755"}, {"makedirs": True}]}
    # The engine reads it at each connection, so a new key needs no restart.
    states["saltweir-master-key"] = {
        "file.managed": [{"name": KEY_FILE}, {"contents_pillar": "saltweir:link_key"}, *secret]
    }
    states["saltweir-master-config"] = {
        "file.managed": [
            {"name": DROP_IN},
            {"contents": "# Managed by Salt.\n" + safe_dump(drop_in, default_flow_style=False)},
            {"makedirs": True},
            {"dir_mode": "0755"},
            *secret,
            {"require": [*extension, {"file": "saltweir-master-key"}]},
        ]
    }
    states["saltweir-master-service"] = {
        "service.running": [
            {"name": own.get("service", "salt-master")},
            {"watch": [*extension, {"file": "saltweir-master-config"}]},
            # The rest of the run may need files from this master.
            {"order": "last"},
        ]
    }
    return states
