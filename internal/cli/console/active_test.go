package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

func TestActiveNamesAMasterOnlyIfItsJobsReachEveryPool(t *testing.T) {
	type master = report.MasterStatus
	on := func(address string) master { return master{Address: address, State: report.Up, Active: true} }
	down := func(address string) master { return master{Address: address, State: report.Down, Reason: "gone"} }
	fallback := master{Address: b, State: report.Up, Active: true, Fallback: true}
	pool := func(name, policy string, masters ...master) report.PoolStatus {
		return report.PoolStatus{Name: name, Policy: policy, Ready: true, Masters: masters}
	}
	type pools = []report.PoolStatus
	for name, c := range map[string]struct {
		pools pools
		all   bool
		want  string
	}{
		"after a failover":    {pools{pool("p", config.Failover, down(a), on(b))}, false, "[" + b + "]  <nil>"},
		"none":                {pools{pool("p", config.Failover, down(a))}, false, `[]  no master is active in pool "p" (` + a + " is down: gone)"},
		"two pools on one":    {pools{pool("p", config.Failover, on(a)), pool("q", config.Failover, on(a))}, false, "[" + a + "]  <nil>"},
		"two pools apart":     {pools{pool("p", config.Failover, on(a)), pool("q", config.Failover, on(b))}, false, "[]  the pools are on different masters"},
		"all of them":         {pools{pool("p", config.Failover, on(a)), pool("q", config.Failover, on(b))}, true, "[" + a + " " + b + "]  <nil>"},
		"one of two is out":   {pools{pool("p", config.Failover, on(a)), pool("q", config.Failover, down(b))}, false, `[]  no master is active in pool "q"`},
		"all, and one is out": {pools{pool("p", config.Failover, on(a)), pool("q", config.Failover, down(b))}, true, "[" + a + "]  no master is active"},
		"lanes":               {pools{pool("p", config.Lane, on(a)), pool("q", config.Lane, on(b))}, false, "[" + a + "]  <nil>"},
		"a lane is out":       {pools{pool("p", config.Lane, down(a), fallback), pool("q", config.Lane, on(b))}, false, "[" + b + "]  <nil>"},
		"that lane alone":     {pools{pool("p", config.Lane, down(a), fallback)}, false, "[]  no master is active"},
		"spread":              {pools{pool("p", config.Spread, on(a), on(b))}, false, "[" + a + `] pool "p" is spread over 2 masters`},
	} {
		active, err := ActiveOf(report.Status{Pools: c.pools}, c.all)
		if got := fmt.Sprintln(active.Chosen, active.Caution, err); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %swant %s", name, got, c.want)
		}
	}
}
