//go:build integration

package scenarios

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
	"github.com/saltweir/saltweir/test/store"
)

// BenchmarkLink measures the link on real masters, and prints each figure beside
// its goal. It fails only if something is not mirrored. The environment may set:
//
//	LINK_SALT     the release, 3008.6
//	LINK_MINIONS  the fleet, 5000; a tenth of it is connected
//	LINK_RETURNS  the returns to catch up on, four for each minion
//	LINK_SECONDS  the time at rest, 90; changes are made for a third as long
func BenchmarkLink(b *testing.B) {
	minions := sizeFromEnv(b, "LINK_MINIONS", 5000)
	returns := sizeFromEnv(b, "LINK_RETURNS", 4*minions)
	rest := time.Duration(sizeFromEnv(b, "LINK_SECONDS", 90)) * time.Second
	salt := lab.Salt{Version: cmp.Or(os.Getenv("LINK_SALT"), lab.V3008), Transport: lab.ZeroMQ}
	for b.Loop() {
		fmt.Printf("Salt %v, %d minions, %d returns\n", salt, minions, returns)
		l := lab.New(b, salt)
		store.Install(l)
		linked, plain := newBenchSite(b, l, minions/10, "a", "b"), newBenchSite(b, l, minions/10, "plain")
		seedSites(minions, returns, linked, plain)
		linked.measureCatchUp(minions, returns)
		linked.crowd.joinThrough(linked.proxy)
		linked.measureRest(rest)
		linked.measureDelays(rest / 3)
		plain.startServers()
		plain.crowd.joinThrough(plain.proxy)
		compareReturnRates(linked, plain)
		for _, s := range []*benchSite{linked, plain} {
			s.checkNeverLeft(b)
			s.crowd.stop()
			s.kill()
		}
	}
	b.ReportMetric(0, "ns/op")
}

func sizeFromEnv(b *testing.B, name string, usual int) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(usual)))
	if err != nil || n < 10 {
		b.Fatalf("%s is %q; make it a whole number, at least 10", name, os.Getenv(name))
	}
	return n
}

// figure prints at once, since a benchmark's log is cut to ten lines.
func figure(what, measured, goal string, met bool) {
	fmt.Printf("%-52s %-30s goal %-16s %s\n", what, measured, goal, map[bool]string{true: "met", false: "MISSED"}[met])
}

// benchSite is a site whose first master is active, with the connected part of its fleet.
type benchSite struct {
	*site
	b       *testing.B
	crowd   *crowd
	keyFile string // the public key of every minion
}

func newBenchSite(b *testing.B, l *lab.Lab, connected int, masters ...string) *benchSite {
	s := &benchSite{site: &site{lab: l, proxy: l.Proxy()}, b: b, keyFile: filepath.Join(l.Dir, masters[0]+".pub")}
	for _, name := range masters {
		m := l.Master(name)
		m.Settings["worker_threads"], m.Settings["log_level"] = 3, "warning"
		delete(m.Settings, "log_granular_levels")
		s.masters, s.proxy.Masters = append(s.masters, m), append(s.proxy.Masters, m.Addr)
	}
	s.crowd = newCrowd(b, l, "sim", connected, s.proxy.Addr)
	s.must(os.WriteFile(s.keyFile, []byte(s.crowd.PublicKey()), 0o600))
	return s
}

func (s *benchSite) must(err error) {
	s.b.Helper()
	if err != nil {
		s.b.Fatal(err)
	}
}

// seedSites fills the first master of each, which runs no engine yet, and leaves it stopped.
func seedSites(minions, returns int, sites ...*benchSite) {
	var seeding []*lab.Command
	for _, s := range sites {
		s.masters[0].Launch()
	}
	for _, s := range sites {
		s.masters[0].AwaitReady()
		seeding = append(seeding, s.masters[0].SaltRun("store.seed", strconv.Itoa(minions), strconv.Itoa(returns), s.keyFile))
	}
	for i, s := range sites {
		s.awaitRunner(seeding[i])
		s.masters[0].Kill()
	}
}

// awaitRunner looks at what was printed, since salt-run may exit with 0 after an exception.
func (s *benchSite) awaitRunner(c *lab.Command) {
	s.b.Helper()
	s.awaitLong("a runner to end", func() bool { return !c.Running() })
	if printed := c.Output(); strings.TrimSpace(printed) != "true" {
		s.b.Fatalf("a runner printed %s", printed)
	}
}

// awaitLong outwaits the lab's patience, so that a missed goal still gets its figure. It asks seldom, to cost little.
func (s *benchSite) awaitLong(what string, holds func() bool) {
	s.b.Helper()
	const limit = 5 * time.Minute
	for began := time.Now(); !holds(); s.lab.Lapse(100 * time.Millisecond) {
		if time.Since(began) > limit {
			s.b.Fatalf("waited %v in vain for %s", limit, what)
		}
	}
}

// awaitMirror waits until each master has all that the other had at the call.
func (s *benchSite) awaitMirror() {
	s.b.Helper()
	since := time.Now()
	s.awaitLong("the masters to catch up", func() bool {
		var link store.Link
		waited := time.Since(since)
		s.proxy.GetJSON(store.LinkRoute, &link)
		return link.CaughtUp(waited)
	})
}

// measureCatchUp counts from the launch of the masters, since an engine begins its work while Salt starts.
func (s *benchSite) measureCatchUp(minions, returns int) {
	s.proxy.Link()
	for _, m := range s.masters {
		m.Link()
	}
	began := time.Now()
	s.startServers()
	starting := time.Since(began)
	s.awaitMirror()
	took := time.Since(began)
	times := s.engineTimes()
	fmt.Printf("  engines' CPU until they had caught up: %v active, %v standby\n", times[0], times[1])
	figure("first catch-up", fmt.Sprintf("%.1f s (%.1f s to start Salt)", took.Seconds(), starting.Seconds()), "120 s", took <= 2*time.Minute)

	active, standby := store.Read(s.masters[0]), store.Read(s.masters[1])
	if differences := store.Diff(active, standby); len(differences) > 0 {
		s.b.Fatalf("the masters differ in %d things, of which the first is %s", len(differences), differences[0])
	}
	// The runner that seeded them has a return too.
	for kind, want := range map[string]int{store.Keys: minions, store.Mine: minions, store.Grains: minions, store.Returns: returns} {
		if has := len(standby[kind]); has < want {
			s.b.Fatalf("the standby has %d of %s, want %d", has, kind, want)
		}
	}
}

func (s *benchSite) measureRest(rest time.Duration) {
	s.awaitMirror()
	before, began := s.engineTimes(), time.Now()
	s.awaitLong("the rest to end", func() bool { return time.Since(began) >= rest })
	for i, after := range s.engineTimes() {
		share := 100 * (after - before[i]).Seconds() / time.Since(began).Seconds()
		figure(fmt.Sprintf("the %s engine's CPU over %v at rest", []string{"active", "standby"}[i], rest), fmt.Sprintf("%.2f%% of a core", share), "2%", share <= 2)
	}
}

// engineTimes returns the CPU time that each master's engine has had, with that of any children.
func (s *benchSite) engineTimes() []time.Duration {
	const tick = 10 * time.Millisecond // the unit of /proc
	times := make([]time.Duration, len(s.masters))
	for i, m := range s.masters {
		pids := m.Children("Engine")
		if len(pids) == 0 {
			s.b.Fatalf("master %s has no process with Engine in its title", m.Name)
		}
		for _, pid := range pids {
			stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			s.must(err)
			// After the name, these are utime, stime, cutime and cstime.
			for _, field := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[11:15] {
				ticks, err := strconv.Atoi(field)
				s.must(err)
				times[i] += time.Duration(ticks) * tick
			}
		}
	}
	return times
}
