package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/saltweir/saltweir/config"
)

// setup is all that tells one rig from another.
type setup struct {
	seed      uint64
	number    int
	salt      string // the release; empty in the simulated world
	transport string
	policy    string
	failback  bool
	identity  bool // saltweir has one, and signs minions in ahead
	shareKeys bool // the masters do, so they must be linked
	faults    int
}

func (s setup) tcp() bool { return s.transport == config.TCP }

// linked reports whether the masters run saltweir's engine.
func (s setup) linked() bool { return s.salt != "" }

// named reports whether saltweir knows its subscribers by id, and so tells their presence.
func (s setup) named() bool { return !s.tcp() || s.identity }

func (s setup) column() string {
	if s.salt != "" {
		return "real-" + s.transport
	}
	return "simulated-" + s.transport
}

func (s setup) name() string { return fmt.Sprint(s.column(), "-", s.number) }

// rig is one saltweir with its masters and minions. Rigs share nothing.
type rig struct {
	setup
	binary, dir string
	ctx         context.Context // ends at the first failure
	fail        context.CancelCauseFunc
	cleanups    []func()

	front     netip.Addr // saltweir's
	last      netip.Addr // that was given out
	world     world
	sites     []*site
	farRelay  *relay
	minions   []*minion
	ids       []string // of all minions, real ones too
	saltweir  *saltweir
	dns       *nameServer
	collector *collector
	ledger    *ledger

	linkKeyFile string

	active  atomic.Int32 // the site that the status last called so
	idle    gate         // shut, it stops jobs and errands
	listing sync.Mutex   // held by a fault of DNS or of the config
	disk    sync.Mutex

	traces *os.File
	mu     sync.Mutex // guards story and counts
	story  []string
	counts map[string]int
}

// site is a master, and the relay by which saltweir reaches it.
type site struct {
	name    string
	master  master
	relay   *relay
	own     []netip.Addr // the addresses that its relay may have
	running sync.Mutex   // held by a fault of the master's process
}

func (s *site) address() string { return netip.AddrPortFrom(s.relay.address(), retPort).String() }

func (r *rig) newSite(name string, m master, address netip.Addr) *site {
	own := []netip.Addr{r.newAddress(), r.newAddress()}
	s := &site{name: name, master: m, own: own, relay: newRelay(address, false, r.fail, slices.Clone(own)...)}
	r.cleanups = append(r.cleanups, s.relay.close)
	return s
}

func (r *rig) siteAt(address string) *site {
	parsed, _ := netip.ParseAddrPort(address)
	for _, s := range r.sites {
		if slices.Contains(s.own, parsed.Addr()) {
			return s
		}
	}
	r.fail(fmt.Errorf("saltweir names a master %q, which the rig does not have", address))
	return r.sites[0]
}

// sitesIn names one side of a move, which under spread may be all but the other side.
func (r *rig) sitesIn(side, other string) (names []string) {
	if side != "the other masters" {
		return []string{r.siteAt(side).name}
	}
	for _, s := range r.sites {
		if s != r.siteAt(other) {
			names = append(names, s.name)
		}
	}
	return names
}

// addresses lists the masters, but for one.
func (r *rig) addresses(without *site) (addresses []string) {
	for _, s := range r.sites {
		if s != without {
			addresses = append(addresses, s.relay.address().String())
		}
	}
	return addresses
}

// list puts the masters in DNS, but for one. A lane's own master has a name of its own too.
func (r *rig) list(without *site) {
	r.dns.set(mastersName, r.addresses(without))
	r.dns.set(laneName, r.addresses(nil)[:1])
}

// claimNetwork finds a loopback /24 that no other soak has, and holds it by a port.
func (r *rig) claimNetwork() {
	for n := range 1 << 10 {
		r.last = netip.AddrFrom4([4]byte{127, byte(120 + n>>8), byte(n), 1})
		if claim, err := net.Listen("tcp", r.last.String()+":4599"); err == nil {
			r.cleanups = append(r.cleanups, func() { claim.Close() })
			return
		}
	}
	r.must(errors.New("cannot listen on any address in 127.120.0.0/14; the soak needs Linux's loopback network"))
}

func (r *rig) newAddress() netip.Addr {
	r.last = r.last.Next()
	return r.last
}

func (r *rig) config() settings {
	pace := r.world.pace()
	pool := settings{"name": poolName, "listen": r.front.String(), "transport": r.transport, "policy": r.policy, "masters": []string{mastersName}}
	if r.policy == config.Lane {
		pool["masters"] = []string{laneName, mastersName}
	}
	if r.failback {
		pool["failback_after"] = "1s"
	}
	if r.linked() {
		pool["link"] = settings{"port": linkPort, "key_file": r.linkKeyFile}
	}
	all := settings{
		"admin": r.saltweir.admin, "state_dir": r.saltweir.stateDir, "shutdown_timeout": "2s",
		"log": settings{"format": "json"},
		"dns": settings{"servers": r.dns.conn.LocalAddr().String(), "min_ttl": "500ms"},
		"health": settings{
			"interval": "200ms", "rise": 1, "silence": pace.silence.String(),
			"worker_silence": pace.workerSilence.String(), "busy_silence": pace.workerSilence.String(),
		},
		"presence": settings{"grace": r.grace().String()},
		"pools":    []settings{pool},
	}
	if r.identity {
		all["identity"] = settings{"id": identityID, "key": r.identityFile(), "sign_in_ahead": true, "deep_probe": r.salt != ""}
	}
	return all
}

func (r *rig) build() {
	r.must(os.MkdirAll(r.dir, 0o700))
	var err error
	r.traces, err = os.Create(filepath.Join(r.dir, "soak.log"))
	r.must(err)
	r.claimNetwork()
	r.front = r.newAddress()
	r.farRelay = newRelay(r.front, true, r.fail, r.newAddress())
	r.cleanups = append(r.cleanups, r.farRelay.close)

	simulated := 6
	if r.world = (&simulation{rig: r}); r.salt != "" {
		r.world, simulated = &realSalt{rig: r}, 3
	}
	r.cleanups = append(r.cleanups, r.world.close)
	r.sites = r.world.start()
	for _, s := range r.sites {
		r.cleanups = append(r.cleanups, r.background(func(ctx context.Context) error { return r.witness(ctx, s) }))
	}
	key := r.key(minionKey)
	if r.identity {
		text, err := identityKey()
		r.must(err)
		r.must(os.WriteFile(r.identityFile(), text, 0o600))
		r.world.accept(identityID, r.key(identityKey).Public().PEM())
	}
	for n := range simulated {
		m := r.newMinion(n, key)
		r.minions, r.ids = append(r.minions, m), append(r.ids, m.id)
	}

	r.dns, err = startNameServer(r.newAddress())
	r.must(err)
	r.list(nil)
	r.collector = &collector{address: r.newAddress().String() + ":4318"}
	r.must(r.collector.start())
	r.saltweir = newSaltweir(r)
	r.saltweir.good = r.config()
	r.cleanups = append(r.cleanups, func() {
		r.saltweir.stop(syscall.SIGKILL)
		r.collector.stop()
		r.dns.conn.Close()
	})
	r.saltweir.start()

	for _, m := range r.minions {
		m.start()
		r.cleanups = append(r.cleanups, m.stop)
	}
	r.world.startMinions()
	r.cleanups = append(r.cleanups, r.background(r.watch))
}

// background runs a task until the call of its result.
func (r *rig) background(task func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() { r.must(task(ctx)) })
	return func() {
		cancel()
		done.Wait()
	}
}

// must fails the rig and ends the calling goroutine, as a test's Fatal does.
func (r *rig) must(err error) {
	if err != nil {
		r.fail(err)
		runtime.Goexit()
	}
}

func (r *rig) sleep(d time.Duration) {
	pause(r.ctx, d)
	r.must(r.ctx.Err())
}

// patience is how long a rig waits for anything. It is for a loaded machine.
const patience = time.Minute

func (r *rig) await(what string, holds func() bool) {
	r.awaitNone(func() string {
		if holds() {
			return ""
		}
		return what
	})
}

// awaitNone waits until lacking names nothing.
func (r *rig) awaitNone(lacking func() string) {
	deadline := time.Now().Add(patience)
	for what := lacking(); what != ""; what = lacking() {
		if time.Now().After(deadline) {
			r.must(fmt.Errorf("waited %v in vain for %s", patience, what))
		}
		r.sleep(100 * time.Millisecond)
	}
}

// trace writes to the rig's log. A note is also shown if the rig fails.
func (r *rig) trace(format string, args ...any) string {
	line := clock(time.Now()) + " " + strings.TrimSuffix(fmt.Sprintf(format, args...), " <nil>")
	fmt.Fprintln(r.traces, line)
	return line
}

func (r *rig) note(format string, args ...any) {
	defer hold(&r.mu)()
	r.story = append(r.story, r.trace(format, args...))
}

const ordersRefused = "orders refused"

func (r *rig) count(what string, n int) {
	defer hold(&r.mu)()
	r.counts[what] += n
}

func (r *rig) begin(f fault, subject string) {
	r.must(r.ctx.Err())
	r.count(f.kind.name, 1)
	r.note("%s", strings.TrimSuffix(fmt.Sprintf("%v: %s", f, subject), ": "))
}
