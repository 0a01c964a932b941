//go:build deploy

package install

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

func TestSaltState(t *testing.T) {
	oldDeb, newDeb := deb(t, oldVersion), deb(t, newVersion)
	l := lab.New(t, lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ})
	address := l.Address()
	pool := lab.Settings{"listen": address, "masters": []string{l.Address()}}
	config := lab.Settings{"admin": address + ":4580", "dns": lab.Settings{"servers": []string{l.DNS().Address}}, "pools": []any{pool}}
	pillar := lab.Settings{"package": oldDeb, "config": config, "environment": lab.Settings{"OTEL_SERVICE_NAME": `a "weir"`}}
	h := boot(t)
	write(t, h.path("/etc/salt/minion"), fmt.Sprintf("{id: weir, file_client: local, file_roots: {base: [%q]}, enable_fqdns_grains: false}", top+"/deploy/state"))

	// apply returns the states that changed something, and those that failed.
	apply := func(t *testing.T) (changed, failed string) {
		t.Helper()
		text, err := json.Marshal(lab.Settings{"saltweir": pillar})
		check(t, err)
		write(t, h.path("/run/pillar.json"), string(text))
		log, _ := h.try(t, fmt.Sprintf(`%s %s/test/lab/python/launch.py salt-call --local --out json state.apply saltweir \
			pillar="$(cat /run/pillar.json)" >/run/result.json`, l.Python(), top))
		var result struct {
			Local map[string]struct {
				ID      string `json:"__id__"`
				Result  bool
				Comment string
				Changes map[string]any
			}
		}
		if output := read(t, h.path("/run/result.json")); json.Unmarshal([]byte(output), &result) != nil {
			t.Fatalf("salt-call printed:\n%s\n%s", output, log)
		}
		var changes []string
		for _, state := range result.Local {
			if !state.Result {
				failed += state.ID + ": " + state.Comment + "\n"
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
	l.Step("another log format is a restart", func(t *testing.T) {
		config["log"] = lab.Settings{"format": "json"}
		expect(t, "config reload", true)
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
}
