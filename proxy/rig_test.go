package proxy

import (
	"context"
	"crypto/tls"
	"flag"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/identity"
	"github.com/saltweir/saltweir/internal/salt/transports"
	"github.com/saltweir/saltweir/report"
)

// These tests script both sides of the proxy, to reach moments that real Salt
// passes too quickly. test/scenarios holds those on real Salt.

const (
	patience    = 30 * time.Second
	publishPort = 14505
	retPort     = 14506
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16") // these tests wait rather than work, so the number of cores is too low a default
	goleak.VerifyTestMain(m)
}

var addresses atomic.Uint32

// newAddress returns a loopback address that no other test uses.
func newAddress() netip.Addr {
	n := addresses.Add(1)
	return netip.AddrFrom4([4]byte{127, byte(200 + os.Getpid()%50), byte(n / 250), byte(n%250 + 1)})
}

// rig is a proxy with scripted masters.
type rig struct {
	testing.TB
	transport      string
	config         config.Config
	memory         report.Memory
	identity       *identity.Identity
	tls            *tls.Config // of the masters and the minions; nil for none
	keptDir        string
	link           Link
	inherit        *Handover // for the next proxy
	inheritedState []byte    // by the last
	proxy          *Proxy
	stop           func() // and wait

	mu     sync.Mutex
	events []report.Event
}

func newRig(t *testing.T, transport string) *rig {
	t.Parallel()
	return rigFor(t, transport)
}

func rigFor(t testing.TB, transport string) *rig {
	r := &rig{TB: t, transport: transport, config: config.Default()}
	// Only a test of silence may find a loaded machine silent.
	r.config.Health = config.Health{Interval: 50 * time.Millisecond, Silence: patience, WorkerSilence: 2 * patience, BusySilence: 2 * patience, Rise: 2}
	r.config.ShutdownTimeout = 0
	return r
}

func eachTransport(t *testing.T, test func(r *rig)) { eachOf(t, transports.Names(), test) }

// eachButWS is for what a ws minion cannot do, or needs done in another way; see ws_test.go.
func eachButWS(t *testing.T, test func(r *rig)) { eachOf(t, []string{config.ZeroMQ, config.TCP}, test) }

func eachOf(t *testing.T, names []string, test func(r *rig)) {
	t.Parallel()
	for _, transport := range names {
		t.Run(transport, func(t *testing.T) { test(newRig(t, transport)) })
	}
}

// pool adds a pool, whose settings may be changed until the next is added.
func (r *rig) pool(masters ...*scriptedMaster) *config.Pool {
	pool := config.DefaultPool()
	pool.Name = string(rune('a' + len(r.config.Pools)))
	pool.Listen, pool.PublishPort, pool.RetPort, pool.Transport = newAddress(), publishPort, retPort, r.transport
	for _, m := range masters {
		pool.Masters = append(pool.Masters, config.Master{Host: m.address.String(), RetPort: retPort, PublishPort: publishPort, Weight: 1})
	}
	r.config.Pools = append(r.config.Pools, pool)
	return &r.config.Pools[len(r.config.Pools)-1]
}

func (r *rig) launch() {
	r.Helper()
	r.build()
	r.run()
	r.Cleanup(func() {
		if s := r.proxy.Status(); s.BufferedBytes != 0 || s.Connections != 0 {
			r.Errorf("left after stopping: %d bytes, %d connections", s.BufferedBytes, s.Connections)
		}
	})
	r.Cleanup(func() { r.stop() })
}

func (r *rig) build() {
	r.Helper()
	var err error
	r.proxy, err = New(r.config, Options{Inherit: r.inherit, Link: r.link, KeptDir: r.keptDir, Memory: r.memory, Identity: r.identity, Secrets: r.identity != nil, Report: func(e report.Event) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if _, benchmark := r.TB.(*testing.B); !benchmark {
			r.events = append(r.events, e)
		}
	}})
	if err != nil {
		r.Fatal(err)
	}
	if r.inherit != nil {
		r.inherit, r.inheritedState = nil, r.inherit.State
	}
}

func (r *rig) run() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	p := r.proxy
	running.Go(func() { _ = p.Run(ctx) })
	r.stop = func() { cancel(); running.Wait() }
}

// start launches the proxy and waits until every master is up.
func (r *rig) start() {
	r.Helper()
	r.launch()
	r.until("every master to be up", func() bool {
		s := r.proxy.Status()
		for _, pool := range s.Pools {
			if slices.ContainsFunc(pool.Masters, func(m report.MasterStatus) bool { return !m.State.Live() }) {
				return false
			}
		}
		return s.Ready()
	})
}

func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("timed out waiting for %s; status: %+v", what, r.proxy.Status())
		}
	}
}

// accepts reports whether a port of the first pool takes a connection.
func (r *rig) accepts(port uint16) bool {
	conn, err := net.Dial("tcp", netip.AddrPortFrom(r.config.Pools[0].Listen, port).String())
	return err == nil && conn.Close() == nil
}

func (r *rig) status() report.PoolStatus { return r.proxy.Status().Pools[0] }

func (r *rig) statusOf(m *scriptedMaster) report.MasterStatus {
	for _, s := range r.status().Masters {
		if s.Address == m.name() {
			return s
		}
	}
	return report.MasterStatus{}
}

func (r *rig) awaitActive(m *scriptedMaster) {
	r.Helper()
	r.until(m.name()+" to be active", func() bool { return r.statusOf(m).Active })
}

func (r *rig) awaitDown(m *scriptedMaster) {
	r.Helper()
	r.until(m.name()+" to be down", func() bool { return r.statusOf(m).State == report.Down })
}

// reported returns the events so far of one type that match.
func reported[E report.Event](r *rig, match func(E) bool) (found []E) {
	r.proxy.Status() // which waits for the reports made so far
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, event := range r.events {
		if e, ok := event.(E); ok && (match == nil || match(e)) {
			found = append(found, e)
		}
	}
	return found
}

func awaitReport[E report.Event](r *rig, match func(E) bool) E {
	r.Helper()
	r.until("a report", func() bool { return len(reported(r, match)) > 0 })
	return reported(r, match)[0]
}

func (r *rig) awaitRefusal(cause report.Cause) *report.Refusal {
	r.Helper()
	return awaitReport(r, func(e *report.Refusal) bool { return e.Cause == cause })
}

func (r *rig) awaitOutcome(outcome report.Outcome) *report.Request {
	r.Helper()
	return awaitReport(r, func(e *report.Request) bool { return e.Outcome == outcome })
}

func want[V comparable](r *rig, what string, got, wanted V) {
	r.Helper()
	if got != wanted {
		r.Fatalf("%s: got %v, want %v", what, got, wanted)
	}
}
