package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/internal/sim/standin"
)

// simulation is a world of stand-in masters.
type simulation struct {
	rig     *rig
	masters []*standIn
}

func (w *simulation) pace() pace {
	return pace{jobs: 250 * time.Millisecond, silence: time.Second, workerSilence: 2 * time.Second, stretch: 1}
}

func (w *simulation) start() (sites []*site) {
	key := w.rig.key(masterKey)
	for _, name := range []string{"a", "b", "c"} {
		m := &standIn{rig: w.rig, address: w.rig.newAddress(), key: key}
		w.masters = append(w.masters, m)
		m.start()
		s := w.rig.newSite(name, m, m.address)
		m.relay, sites = s.relay, append(sites, s)
	}
	return sites
}

// A stand-in accepts every key, and tells the ledger of each return itself.
func (w *simulation) accept(string, string) {}
func (w *simulation) startMinions()         {}
func (w *simulation) gather()               {}

// Stand-ins have no link, so they keep nothing that could be mirrored.
func (w *simulation) changeKey(keyChange) {}
func (w *simulation) awaitMirror()        {}
func (w *simulation) checkMirror()        {}

func (w *simulation) close() {
	for _, m := range w.masters {
		m.kill()
	}
}

type standIn struct {
	rig     *rig
	address netip.Addr
	key     *saltcrypt.PrivateKey
	relay   *relay
	frozen  gate

	mu      sync.Mutex // guards the rest
	master  *standin.Master
	end     func()
	serving bool
}

func (m *standIn) start() {
	defer hold(&m.mu)()
	next, err := standin.Listen(standin.Config{
		Address: m.address, RetPort: retPort, PublishPort: publishPort, Transport: m.rig.transport,
		Key: m.key, Before: m.master, Work: m.work,
	})
	m.rig.must(err)
	m.master, m.end, m.serving = next, m.rig.background(next.Run), true
}

// work takes a varying time, so that replies overtake each other and every
// fault finds requests in flight.
func (m *standIn) work(ctx context.Context, request standin.Request) {
	if pause(ctx, rand.N(30*time.Millisecond)) && m.frozen.pass(ctx) && request.Command == "_return" {
		m.rig.ledger.write(request.Minion, func(a *account) { a.returned[request.Load.Get("jid").Text()] = true })
	}
}

func (m *standIn) kill() {
	defer hold(&m.mu)()
	m.serving = false
	m.end()
}

func (m *standIn) stop() { m.kill() }

// freeze stalls the relay too, since a stand-in cannot stop answering PINGs.
func (m *standIn) freeze() (thaw func()) {
	defer hold(&m.mu)()
	m.serving = false
	resume, mend := m.frozen.shut(), m.relay.stall(allPorts...)
	return func() {
		defer hold(&m.mu)()
		m.serving = true
		mend()
		resume()
	}
}

func (m *standIn) publish(target any, runs time.Duration) string {
	defer hold(&m.mu)()
	if !m.serving {
		return ""
	}
	return m.master.Publish(target, "test.sleep", fmt.Sprint(runs.Seconds()))
}
