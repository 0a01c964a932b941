//go:build deploy

package install

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

var linkKeys = []string{strings.Repeat("A", 43) + "=", strings.Repeat("Q", 43) + "="}

// The master has an engine and modules of its own, which the state must leave it.
const masterConfig = `{id: salt1, interface: %s, worker_threads: 1, enable_fqdns_grains: false,
 engines: [own: {}], module_dirs: [/usr/local/own]}`

const ownEngine = `import time
def start():
    open("/var/cache/salt/master/own-engine", "w").close()
    time.sleep(3600)
`

func TestSaltState(t *testing.T) {
	oldDeb, newDeb := deb(t, oldVersion), deb(t, newVersion)
	l := lab.New(t, lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ})
	address, master := l.Address(), l.Address()
	pool := lab.Settings{"listen": address, "masters": []string{master}}
	config := lab.Settings{"admin": address + ":4580", "dns": lab.Settings{"servers": []string{l.DNS().Address}}, "pools": []any{pool}}
	pillar := lab.Settings{"package": oldDeb, "config": config, "environment": lab.Settings{"OTEL_SERVICE_NAME": `a "weir"`}}
	h := boot(t)
	write(t, h.path("/etc/salt/minion"), fmt.Sprintf(`{id: weir, file_client: local, file_roots: {base: [%q, /usr/local/files]},
 fileserver_list_cache_time: 0, enable_fqdns_grains: false}`, top+"/deploy/state"))
	launch, states := l.Python()+" "+top+"/test/lab/python/launch.py", "saltweir"

	// apply returns the states that changed something, and those that failed.
	apply := func(t *testing.T) (changed, failed string) {
		t.Helper()
		text, err := json.Marshal(lab.Settings{"saltweir": pillar})
		check(t, err)
		write(t, h.path("/run/pillar.json"), string(text))
		log, _ := h.try(t, fmt.Sprintf(`%s salt-call --local --out json state.apply %s \
			pillar="$(cat /run/pillar.json)" >/run/result.json`, launch, states))
		var result struct {
			Local map[string]struct {
				ID      string `json:"__id__"`
				Name    string
				Result  bool
				Comment string
				Changes map[string]any
			}
		}
		if output := read(t, h.path("/run/result.json")); json.Unmarshal([]byte(output), &result) != nil {
			t.Fatalf("salt-call printed:\n%s\n%s", output, log)
		}
		for _, key := range linkKeys {
			equal(t, "whether a link key is shown", strings.Contains(read(t, h.path("/run/result.json"))+log, key), false)
		}
		var changes []string
		for _, state := range result.Local {
			if !state.Result {
				failed += state.Name + ": " + state.Comment + "\n"
			} else if len(state.Changes) > 0 {
				changes = append(changes, strings.TrimPrefix(state.ID, "saltweir-"))
			}
		}
		slices.Sort(changes)
		return strings.Join(changes, " "), failed
	}
	expect := func(t *testing.T, want string, restarts bool) {
		t.Helper()
		before := h.service(t, "MainPID")
		changed, failed := apply(t)
		equal(t, "what failed", failed, "")
		equal(t, "what changed", changed, want)
		equal(t, "the service", h.service(t, "ActiveState"), "active")
		equal(t, "whether it has a new process", h.service(t, "MainPID") != before, restarts)
	}

	l.Step("it installs and starts", func(t *testing.T) {
		expect(t, "config environment package reload service", true)
		equal(t, "the service", h.service(t, "UnitFileState"), "enabled")
		contains(t, h.run(t, "cat /proc/"+h.service(t, "MainPID")+"/environ"), "OTEL_SERVICE_NAME=a \"weir\"\x00")
	})
	l.Step("a new master is a reload", func(t *testing.T) {
		added := l.Address()
		pool["masters"] = append(pool["masters"].([]string), added)
		expect(t, "config reload", false)
		status, _ := h.try(t, "saltweir status")
		contains(t, status, added)
	})
	l.Step("another log format is a handover", func(t *testing.T) {
		invocation := h.service(t, "InvocationID")
		config["log"] = lab.Settings{"format": "json"}
		expect(t, "config reload", true)
		equal(t, "the unit's run", h.service(t, "InvocationID"), invocation)
	})
	l.Step("a bad config is not written", func(t *testing.T) {
		before := read(t, h.path(configFile))
		pool["polcy"] = "lane"
		defer delete(pool, "polcy")
		changed, failed := apply(t)
		contains(t, failed, `unknown key "polcy"`)
		equal(t, "what changed", changed, "")
		equal(t, "the config", read(t, h.path(configFile)), before)
	})
	l.Step("a new package is an upgrade", func(t *testing.T) {
		pillar["package"] = newDeb
		expect(t, "package", true)
		equal(t, "the running version", h.runningVersion(t), newVersion)
	})

	awaitLink := func(t *testing.T) {
		if t.Failed() {
			t.FailNow()
		}
		await(t, "the link to be up", func() bool {
			output, _ := h.try(t, "saltweir status --json")
			var status report.Status
			return json.Unmarshal([]byte(output), &status) == nil && status.Pools[0].Masters[0].Link == report.LinkUp
		})
	}
	l.Step("a bad link key is refused at both ends", func(t *testing.T) {
		states, pillar["link_key"] = "saltweir,saltweir.master", "hunter2"
		changed, failed := apply(t)
		equal(t, "the number of refusals", strings.Count(failed, "saltweir:link_key must be a key"), 2)
		equal(t, "what changed", changed, "")
	})
	l.Step("a link key sets up both ends", func(t *testing.T) {
		write(t, h.path("/etc/salt/master"), fmt.Sprintf(masterConfig, master))
		write(t, h.path("/usr/local/own/engines/own.py"), ownEngine)
		write(t, h.path("/etc/systemd/system/salt-master.service"), "[Service]\nExecStart="+launch+" salt-master\n")
		h.run(t, "systemctl daemon-reload; mkdir -p /usr/local/files/saltweir; cp -r /usr/share/saltweir/salt /usr/local/files/saltweir/extension")
		pillar["link_key"], pillar["master"] = linkKeys[0], lab.Settings{"settings": lab.Settings{"url": "http://" + address + ":4580", "share_keys": true}}
		expect(t, "config link-key master-config master-engines master-folder master-key master-runners master-service reload", false)
		awaitLink(t)
		contains(t, strings.ReplaceAll(read(t, h.path("/etc/salt/master.d/saltweir-link.conf")), `"`, ""), "share_keys: true")
		await(t, "the master's own engine to run", func() bool {
			_, ran := h.try(t, "test -e /var/cache/salt/master/own-engine")
			return ran
		})
		equal(t, "who may read the key", h.run(t, "stat -c '%a %U:%G' /etc/saltweir/link.key; stat -c '%a %U' /etc/salt/saltweir-link.key"),
			"640 root:saltweir\n600 root")
	})
	l.Step("another link key restarts nothing", func(t *testing.T) {
		pillar["link_key"] = []string{linkKeys[1], linkKeys[0]}
		expect(t, "link-key master-key", false)
		equal(t, "the key file", read(t, h.path("/etc/saltweir/link.key")), linkKeys[1]+"\n"+linkKeys[0]+"\n")
		h.run(t, "systemctl restart saltweir")
		awaitLink(t)
	})
	l.Step("it heeds the user and the engine that master.d names", func(t *testing.T) {
		// That user may not be able to read the lab's Python.
		write(t, h.path("/etc/systemd/system/salt-master.service"), "[Service]\nExecStart=sleep infinity\n")
		h.run(t, "systemctl daemon-reload")
		write(t, h.path("/etc/salt/master.d/own.conf"), "{user: nobody, engines: [saltweir: {poll: 2}]}")
		expect(t, "master-config master-key master-service", false)
		equal(t, "the key's owner", h.run(t, "stat -c %U /etc/salt/saltweir-link.key"), "nobody")
		equal(t, "whether it lists engines", strings.Contains(read(t, h.path("/etc/salt/master.d/saltweir-link.conf")), "engines"), false)
	})
	l.Step("it says so if an included file would hide its settings", func(t *testing.T) {
		write(t, h.path("/etc/salt/master"), "include: own.yaml")
		write(t, h.path("/etc/salt/own.yaml"), "module_dirs: [/usr/local/own]")
		_, failed := apply(t)
		contains(t, failed, "includes sets module_dirs")
	})
}
