package proxy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) refused(err error, because string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), because) {
		r.Fatalf("got %v, want %q", err, because)
	}
}

func (r *rig) lastOrders() string {
	all := reported[*report.Maintenance](r, nil)
	return fmt.Sprint(all[len(all)-1].Orders)
}

func TestDrainMovesThePoolAndTheMasterFallsIdle(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	web, download := r.subscriber("web", origin{}), r.ask(encrypted("web", "chunk"))
	chunk := a.next()
	r.must(r.proxy.Drain("a", a.name(), false))
	r.awaitActive(b)
	if move := awaitReport[*report.Move](r, nil); !move.Planned || !strings.Contains(move.Reason, "drained") {
		t.Fatalf("move: %+v", move)
	}
	want(r, "idle with a request in flight", r.statusOf(a).Idle, false)
	chunk.reply(ciphertext("chunk"))
	download.expect(ciphertext("chunk"))
	b.publish("job")
	web.expectJobs("job")
	r.until("the master to be idle", func() bool { return r.statusOf(a).Idle && r.statusOf(a).Drained })

	r.refused(r.proxy.Drain("a", b.name(), false), "last master")
	r.refused(r.proxy.Switch("a", a.name(), true), "enable it first")
	b.kill()
	r.until("no master to serve", func() bool { return !r.status().Ready })
	r.must(r.proxy.Enable("a", a.name()))
	r.awaitActive(a)
	want(r, "orders", r.lastOrders(), fmt.Sprint(report.Orders{}))
}

func TestStandbyThatIsNotReadyNeedsForce(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	r.proxy.SetFitness("a", b.name(), report.WrongKey)
	r.refused(r.proxy.Drain("a", a.name(), false), "last master")
	r.proxy.SetFitness("a", b.name(), report.Unfit)
	r.refused(r.proxy.Drain("a", a.name(), false), "not ready")
	r.refused(r.proxy.Switch("a", b.name(), false), "not ready")
	want(r, "orders given", len(reported[*report.Maintenance](r, nil)), 0)
	r.must(r.proxy.Switch("a", b.name(), true))
	r.awaitActive(b)
}

func TestSwitchOutranksFailbackUntilItsMasterIsLost(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b, c := r.master(), r.master(), r.master()
	r.pool(a, b, c).FailbackAfter = 1
	r.memory.Orders = map[string]report.Orders{"a": {Drained: []string{b.name()}, Switched: c.name()}}
	r.start()
	r.awaitActive(c)
	want(r, "moving", r.status().Moving, false)
	c.kill()
	r.awaitActive(a)
	want(r, "orders", r.lastOrders(), fmt.Sprint(report.Orders{Drained: []string{b.name()}}))
}

func TestReloadSwapsAMasterUnderOpenConnections(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	r.pool(a)
	r.start()
	web := r.subscriber("web", origin{})

	next := r.config
	next.Pools = slices.Clone(next.Pools)
	pool := &next.Pools[0]
	pool.Masters = []config.Master{{Host: b.address.String(), RetPort: retPort, PublishPort: publishPort}}
	pool.MaxInFlight, pool.AllowNetworks = 3, []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
	next.Limits.Frames++
	needRestart, err := r.proxy.Reload(next)
	r.must(err)
	want(r, "what needs a restart", fmt.Sprint(needRestart), "[limits.frames]")
	r.awaitActive(b)
	want(r, "limit", r.statusOf(b).Limit, 3)
	b.publish("job")
	web.expectJobs("job")
	r.connect(retPort, origin{source: newAddress()}).expectClose()
	a.kill()
	r.until("the old master to be dropped", func() bool { return len(r.status().Masters) == 1 })

	pool.Transport, pool.Masters = config.TCP, r.config.Pools[0].Masters
	needRestart, err = r.proxy.Reload(next)
	r.must(err)
	want(r, "what needs a restart", fmt.Sprint(needRestart), "[limits.frames pools[a].transport]")
	want(r, "masters", len(r.status().Masters), 1)
}

func TestReloadKeepsTheMastersThatStayListed(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b, c := r.master(), r.master(), r.master()
	listed := r.pool(a, b, c).Masters
	r.start()
	next := r.config
	next.Pools = slices.Clone(next.Pools)
	for _, order := range [][]int{{0, 1, 2}, {2, 0, 1}, {1, 0}} {
		next.Pools[0].Masters = nil
		for _, i := range order {
			next.Pools[0].Masters = append(next.Pools[0].Masters, listed[i])
		}
		_, err := r.proxy.Reload(next)
		r.must(err)
		for place, i := range order {
			got := r.status().Masters[place]
			want(r, "master", fmt.Sprint(got.Name, got.State, got.Active, got.Draining), fmt.Sprint(listed[i].Host, report.Up, i == 0, false))
		}
	}
	b.kill()
	r.awaitDown(b)
	r.refused(r.proxy.Drain("a", a.name(), false), "last master") // c is live, but has left the config
}

func TestSecondDrainCannotTakeTheMasterThatTheFirstMovesTo(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	r.ask(signIn("web"))
	a.next() // which makes the move wait
	r.must(r.proxy.Drain("a", a.name(), false))
	r.refused(r.proxy.Drain("a", b.name(), false), "last master")
}

func TestSpreadDrainNeedsEveryOtherMasterReady(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b, c := r.master(), r.master(), r.master()
	r.pool(a, b, c).Policy = config.Spread
	r.start()
	r.proxy.SetFitness("a", c.name(), report.Unfit)
	r.refused(r.proxy.Drain("a", a.name(), false), "not ready")
	r.must(r.proxy.Drain("a", c.name(), false))
}

func TestSwitchEndsIfItsMasterDiedWhileSaltweirWasStopped(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.deadMaster()
	r.pool(a, b)
	r.memory.Orders = map[string]report.Orders{"a": {Switched: b.name()}}
	r.launch()
	r.awaitActive(a)
	want(r, "orders", r.lastOrders(), fmt.Sprint(report.Orders{}))
}

func TestMasterIsIdleInOnePoolWhileItServesAnother(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.pool(b)
	r.start()
	r.requester(origin{pool: 1}).ask(encrypted("web", ""))
	b.next()
	want(r, "idle", r.statusOf(b).Idle, true)
}
