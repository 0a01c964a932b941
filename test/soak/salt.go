package main

import (
	_ "embed"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
	"github.com/saltweir/saltweir/test/store"
)

//go:embed soak.py
var jobModule string

// realSalt is a world of real masters and minions. What they did is read from their logs.
type realSalt struct {
	rig     *rig
	t       *noTest
	minions []*lab.Minion
	masters []*realMaster
	read    map[*lab.Process]int // bytes of its log

	bystanderKey string            // in PEM form
	keys         map[string]string // the state that the soak last gave each id; guarded by mu

	mu  sync.Mutex // a lab is for one goroutine at a time
	lab *lab.Lab
}

func (w *realSalt) pace() pace {
	return pace{jobs: 1500 * time.Millisecond, silence: 2 * time.Second, workerSilence: 5 * time.Second, stretch: 2}
}

func (w *realSalt) start() (sites []*site) {
	r := w.rig
	w.t, w.read = &noTest{rig: r}, map[*lab.Process]int{}
	w.lab = lab.New(w.t, lab.Salt{Version: r.salt, Transport: r.transport})
	w.lab.Module("modules/soak.py", jobModule)
	store.Install(w.lab)
	r.linkKeyFile = w.lab.LinkKeyFile()
	w.bystanderKey, w.keys = r.key(minionKey).Public().PEM(), map[string]string{}
	for _, name := range []string{"a", "b"} {
		m := &realMaster{realSalt: w, Master: w.lab.Master(name)}
		m.Settings["log_level"] = "info"
		delete(m.Settings, "log_granular_levels")
		// The checks do not know what a rotation may cost, and episodes may come faster than ten deletions a minute.
		m.Settings["rotate_aes_key"] = false
		own := m.Link()
		own["mass_deletion"], own["share_keys"] = 100, r.shareKeys
		m.Launch()
		w.masters = append(w.masters, m)
	}
	for n := range firstBystanders {
		w.accept(bystander(n), w.bystanderKey)
	}
	for _, id := range []string{"web", "db"} {
		m := w.lab.Minion(id, r.front.String())
		m.Settings["recon_default"], m.Settings["recon_max"] = 500, 1000
		m.Settings["acceptance_wait_time"] = 1
		r.ledger.enrol(id, true)
		w.keys[id] = accepted
		w.minions, r.ids = append(w.minions, m), append(r.ids, id)
	}
	for _, m := range w.masters {
		m.awaitReady()
		sites = append(sites, r.newSite(m.Name, m, netip.MustParseAddr(m.Addr)))
	}
	return sites
}

func (w *realSalt) startMinions() { w.lab.Start(w.minions[0], w.minions[1]) }

func (w *realSalt) accept(id, publicKey string) {
	w.keys[id] = accepted
	for _, m := range w.masters {
		m.Accept(id, publicKey)
	}
}

func (w *realSalt) close() {
	for _, cleanup := range slices.Backward(w.t.cleanups) {
		cleanup()
	}
}

func (w *realSalt) gather() {
	for _, m := range w.masters {
		for _, found := range gotReturn.FindAllStringSubmatch(w.news(m.Process), -1) {
			w.rig.ledger.write(found[1], func(a *account) { a.returned[found[2]] = true })
		}
	}
	for _, m := range w.minions {
		news := w.news(m.Process)
		w.rig.ledger.write(m.ID, func(a *account) { a.readLog(news, time.Now()) })
	}
}

// news returns the whole lines that p has logged since the last call.
func (w *realSalt) news(p *lab.Process) string {
	text := p.Log()[w.read[p]:]
	text = text[:strings.LastIndexByte(text, '\n')+1]
	w.read[p] += len(text)
	return text
}

type realMaster struct {
	*realSalt
	*lab.Master
	serving bool // guarded by the world's mu
}

func (m *realMaster) locked(do func()) {
	defer hold(&m.mu)()
	do()
}

func (m *realMaster) start() {
	m.locked(m.Launch)
	m.awaitReady()
}

// awaitReady waits outside the lab for as long as it can, so that jobs go on.
func (m *realMaster) awaitReady() {
	m.rig.await("master "+m.Name+" to listen", func() bool {
		conn, err := net.Dial("tcp", m.Address())
		return err == nil && conn.Close() == nil
	})
	m.locked(func() { m.AwaitReady(); m.serving = true })
}

func (m *realMaster) kill() { m.locked(func() { m.serving = false; m.Kill() }) }

func (m *realMaster) stop() {
	m.locked(func() { m.serving = false; m.Terminate() })
	m.rig.await("master "+m.Name+" to stop", func() bool {
		defer hold(&m.mu)()
		return !m.Running()
	})
	m.kill()
}

func (m *realMaster) freeze() (thaw func()) {
	m.locked(func() { m.serving = false; m.Freeze() })
	return func() { m.locked(func() { m.serving = true; m.Thaw() }) }
}

func (m *realMaster) publish(target any, runs time.Duration) string {
	defer hold(&m.mu)()
	if !m.serving {
		return ""
	}
	return m.Publish(target, "soak.sleep", runs.Seconds()).JID
}

// noTest is as much of a testing.TB as the lab uses.
type noTest struct {
	testing.TB
	rig      *rig
	cleanups []func()
}

func (t *noTest) Helper()                           {}
func (t *noTest) Failed() bool                      { return false } // the logs are kept whole instead
func (t *noTest) Output() io.Writer                 { return os.Stderr }
func (t *noTest) ArtifactDir() string               { return t.rig.dir }
func (t *noTest) Cleanup(f func())                  { t.cleanups = append(t.cleanups, f) }
func (t *noTest) Error(args ...any)                 { t.Errorf("%s", fmt.Sprint(args...)) }
func (t *noTest) Fatal(args ...any)                 { t.Fatalf("%s", fmt.Sprint(args...)) }
func (t *noTest) Errorf(format string, args ...any) { t.rig.fail(fmt.Errorf(format, args...)) }
func (t *noTest) Fatalf(format string, args ...any) { t.rig.must(fmt.Errorf(format, args...)) }
