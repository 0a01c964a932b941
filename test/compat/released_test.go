package compat

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
)

// gone lists what old promises and next does not keep.
func gone(t *testing.T, old *tree, promised names, next *tree) (list []string) {
	// Nobody could import config, so only its fields are compared, as names.
	// The same was true of report, but the other four handed its values out.
	for _, path := range []string{"proxy", "health", "discovery", "telemetry", "report"} {
		for _, change := range apidiff.Changes(old.packages[path].Types, next.packages[path].Types).Changes {
			if !change.Compatible {
				list = append(list, "go "+path+"."+change.Message)
			}
		}
	}
	kept := next.names(t)
	return append(list, slices.DeleteFunc(slices.Sorted(maps.Keys(promised)), func(name string) bool { return kept[name] })...)
}

func TestRelease(t *testing.T) {
	t.Parallel()
	dir := checkOut(t)
	released := load(t, dir)
	promised := released.names(t)
	counts := map[string]int{}
	for name := range promised {
		counts[strings.Fields(name)[0]]++
	}
	t.Logf("released: %v", counts)

	t.Run("nothing has gone", func(t *testing.T) {
		for _, name := range gone(t, released, promised, load(t, top)) {
			t.Errorf("released, and now gone or changed: %s", name)
		}
	})

	// The released source is what is spoilt, since its text will never change.
	t.Run("a loss of each kind is seen", func(t *testing.T) {
		losses := []struct{ file, old, next, want string }{
			{"proxy/takeover.go", ") ExpectReconnects(", ") ExpectReconnects(_ ...int", "go proxy.(*Proxy).ExpectReconnects"},
			{"report/status.go", `json:"in_flight"`, `json:"-"`, "json /api/v1/status.pools[].masters[].in_flight"},
			{"config/config.go", "	AdminOrigin string\n", "	origins\n}\n\ntype origins struct {\n	AdminOrigin string\n", "setting Config.AdminOrigin"},
			{"config/keys.go", `scalar("weight", &m.Weight, atLeast(1)),`, "", "key pools.masters.weight"},
			{"cmd/saltweir/main.go", ", newForgetCommand()", "", "verb saltweir forget"},
			{"cmd/saltweir/pair.go", `"verbose"`, `"loud"`, "flag saltweir pair follow --verbose"},
			{"cmd/saltweir/check.go", `json:"valid"`, `json:"ok"`, "json check.valid"},
			{"internal/admin/probes.go", `"/readyz"`, `"/ready"`, "route /readyz"},
			{"internal/control/commands.go", `= "forget"`, `= "drop"`, "command forget"},
			{"internal/journal/entry.go", `"minion.lost"`, `"minion.left"`, "event minion.lost"},
			{"internal/findings/finding.go", `"roster_full"`, `"full"`, "finding roster_full"},
			{"internal/recorder/metrics.go", `"saltweir_minions_known"`, `"saltweir_known"`, "metric saltweir_minions_known"},
			{"telemetry/internal/spans/describe.go", `"saltweir.dns"`, `"saltweir.lookup"`, "span saltweir.dns"},
		}
		for _, loss := range losses {
			file := filepath.Join(dir, loss.file)
			text, err := os.ReadFile(file)
			must(t, err)
			must(t, os.WriteFile(file, []byte(strings.Replace(string(text), loss.old, loss.next, 1)), 0o600))
		}
		seen := gone(t, released, promised, load(t, dir))
		for _, loss := range losses {
			if !slices.ContainsFunc(seen, func(name string) bool { return name == loss.want || strings.HasPrefix(name, loss.want+":") }) {
				t.Errorf("%q is not among %q", loss.want, seen)
			}
		}
	})
}
