package proxy

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

func TestReloadAddsAndRemovesPools(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	r.pool(a)
	r.start()
	web := r.subscriber("web", origin{})
	reload := func(pools ...config.Pool) (string, error) {
		next := r.config
		next.Pools = slices.Clone(pools)
		needRestart, err := r.proxy.Reload(next)
		return fmt.Sprint(needRestart), err
	}
	reloads := func(wantRestart string, pools ...config.Pool) {
		t.Helper()
		needRestart, err := reload(pools...)
		r.must(err)
		want(r, "what needs a restart", needRestart, wantRestart)
	}
	first, second := r.config.Pools[0], *r.pool(b)

	taken, err := net.Listen("tcp", netip.AddrPortFrom(second.Listen, publishPort).String())
	r.must(err)
	if _, err := reload(second); err == nil || !strings.Contains(err.Error(), `pool "b" cannot listen`) {
		t.Errorf("with its port taken: %v", err)
	}
	r.must(taken.Close())
	renamed := first
	renamed.Name = "c"
	reloads("[pools[a] (removed) pools[c] (added)]", renamed)

	reloads("[]", second, first)
	r.config.Pools = []config.Pool{second, first}
	r.awaitActive(b)
	db := r.subscriber("db", origin{})
	a.publish("for web")
	b.publish("for db")
	web.expectJobs("for web")
	db.expectJobs("for db")

	r.must(r.proxy.Drain("a", a.name(), true))
	reloads("[]", second)
	web.expectClose()
	orders := reported[*report.Maintenance](r, nil)
	want(r, "drains that a restart would bring back", len(orders[len(orders)-1].Orders.Drained), 0)
	b.publish("again")
	db.expectJobs("again")
	want(r, "pools", len(r.proxy.Status().Pools), 1)

	reloads("[]", first, second) // so its ports are free
	r.config.Pools = []config.Pool{first, second}
	r.awaitActive(a)
}
