package doctor

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

func TestKeysAreComparedWithinAPool(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{config.ZeroMQ, config.TCP} {
		a, b := startMaster(t, transport, usualKey), startMaster(t, transport, otherKey)
		keys := func(pools ...config.Pool) []Check {
			checks := Run(t.Context(), Options{Config: config.Config{Pools: pools}, Timeout: patience, Collector: func(context.Context) (string, error) { return "", nil }})
			return slices.DeleteFunc(checks, func(c Check) bool { return c.Test != "key" })
		}
		pool := func(masters ...config.Master) config.Pool {
			return config.Pool{Transport: transport, Listen: netip.MustParseAddr("127.0.0.2"), Masters: masters}
		}
		if checks := keys(pool(a), pool(b)); len(checks) > 0 {
			t.Errorf("%s, in pools of their own: %+v", transport, checks)
		}
		if checks := keys(pool(a), pool(a, b)); causes(t, checks) != "other_key" || checks[0].Subject != fmt.Sprint("127.0.0.1:", b.RetPort) {
			t.Errorf("%s, in one pool: %+v", transport, checks)
		}
	}
}

func TestWhichKeyIsWrong(t *testing.T) {
	a, b, odd, silent := seal{"a", "no", "1"}, seal{"b", "no", "1"}, seal{"odd", "no", "2"}, seal{master: "silent"}
	onOdd := Options{Running: &report.Status{Pools: []report.PoolStatus{{Masters: []report.MasterStatus{{Address: "odd", Active: true}}}}}}
	signing := Options{MasterConfigs: []string{write(t, t.TempDir(), "master", "master_sign_pubkey: True\n")}}
	for _, c := range []struct {
		opts  Options
		seals []seal
		want  string
	}{
		{Options{}, []seal{a, b, odd}, "b ok;odd failed;"},
		{onOdd, []seal{a, odd}, "a failed;"},
		{signing, []seal{a, odd}, "odd warning;"},
		{Options{}, []seal{silent, a, b}, "silent warning;b ok;"},
		{Options{}, []seal{silent}, ""},
	} {
		got := ""
		for _, check := range checkKeys(c.opts, config.Pool{}, c.seals) {
			got += fmt.Sprintf("%s %s;", check.Subject, check.Result)
		}
		if got != c.want {
			t.Errorf("%v gave %q, want %q", c.seals, got, c.want)
		}
	}
}
