package daemon

import (
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/report"
)

func TestAnOrderAwaitsAWarmMasterAndNotJustOneThatHasCaughtUp(t *testing.T) {
	status := report.Status{Pools: []report.PoolStatus{{Name: "p", Policy: config.Failover, Masters: []report.MasterStatus{
		{Address: "a", State: report.Up, Active: true}, {Address: "b", State: report.Up},
	}}}}
	for _, warm := range []bool{true, false} {
		survey := mirror.Survey{Pools: []mirror.Pool{{Name: "p", Masters: []mirror.Master{{Address: "b", CaughtUp: true, Warm: warm}}}}}
		for master, next := range map[string]successors{"a": afterDrain, "b": afterSwitch} {
			if err := awaitCatchUp(control.OrderRequest{Pool: "p", Master: master}, next, status, survey, nil); (err == nil) != warm {
				t.Errorf("an order on %s, warm %v: %v", master, warm, err)
			}
		}
	}
}

func TestAnOrderAwaitsSharedKeysOnlyWhileTheyAreOnTheirWay(t *testing.T) {
	for _, keys := range []report.SharedKeys{report.KeysOff, report.KeysHeld, report.KeysJoining, report.KeysMissing} {
		status := report.Status{Pools: []report.PoolStatus{{Name: "p", Policy: config.Failover, Masters: []report.MasterStatus{
			{Address: "a", State: report.Up, Active: true}, {Address: "b", State: report.Up, SharedKeys: keys, SharedKeysReason: "why"},
		}}}}
		if err := awaitCatchUp(control.OrderRequest{Pool: "p", Master: "a"}, afterDrain, status, mirror.Survey{}, nil); (err != nil) != (keys == report.KeysJoining) {
			t.Errorf("%s: %v", keys, err)
		}
	}
}
