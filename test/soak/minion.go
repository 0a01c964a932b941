package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/internal/sim/fleet"
)

// minion is a simulated minion that can be stopped and started. Both worlds
// have some: a real one takes another minion's reply for a changed key, and says nothing.
type minion struct {
	rig    *rig
	id     string
	far    bool // it is behind the rig's farRelay, and shares one address with the others there
	config fleet.Config

	running sync.Mutex
	end     func()
}

// minionPatience is stock, but for shorter waits. saltweir's own are fixed, so they cannot be much shorter.
var minionPatience = fleet.Patience{
	SignIn: 3 * time.Second, SignInTries: 7, Return: 4 * time.Second, ReturnTries: 3,
	Request: 3 * time.Second, Acceptance: time.Second, Reconnect: 100 * time.Millisecond,
}

// hastyReturn is one minion's patience with its only try of a return, so that saltweir has some to keep.
const hastyReturn = 700 * time.Millisecond

func (r *rig) newMinion(n int, key *saltcrypt.PrivateKey) *minion {
	m := &minion{rig: r, far: n%3 == 2, end: func() {}}
	m.config = fleet.Config{
		Master: netip.AddrPortFrom(r.front, retPort), Transport: r.transport, Size: 1, Name: fmt.Sprint("sim", n),
		Key: key, Source: r.newAddress(), Patience: minionPatience, Observe: m.observe,
	}
	if r.linked() {
		m.config.JIDQueue = 100 // The engines send a job again after a change of master, and count on this.
	}
	if n == 1 {
		m.config.Patience.Return, m.config.Patience.ReturnTries = hastyReturn, 1
	}
	if m.far {
		m.config.Master = netip.AddrPortFrom(r.farRelay.address(), retPort)
	}
	m.id = m.config.Name + "-00000"
	r.ledger.enrol(m.id, false)
	r.world.accept(m.id, key.Public().PEM())
	return m
}

func (m *minion) start() {
	f, err := fleet.New(m.config)
	m.rig.must(err)
	endFleet := m.rig.background(f.Run)
	endErrands := m.rig.background(func(ctx context.Context) error { m.runErrands(ctx, f.Minions()[0]); return nil })
	m.end = func() { endErrands(); endFleet() }
}

func (m *minion) stop() {
	m.rig.ledger.write(m.id, func(a *account) { end(a.spans, time.Now()) })
	m.end()
	m.rig.ledger.write(m.id, func(a *account) {
		now := time.Now()
		end(a.spans, now)
		end(a.signIns, now)
		for _, r := range a.runs {
			if !a.returned[r.jid] && a.gaveUp[r.jid].IsZero() {
				a.gaveUp[r.jid] = now
			}
		}
	})
}

// runErrands makes requests that are large enough for a leak of them to show.
// One in fifty takes saltweir's connection for large messages.
func (m *minion) runErrands(ctx context.Context, minion *fleet.Minion) {
	for pause(ctx, rand.N(4*m.rig.world.pace().jobs)) && m.rig.idle.pass(ctx) {
		size := 16 << 10
		if rand.N(50) == 0 {
			size = 200 << 10
		}
		if m.rig.linked() {
			_, _ = minion.Request(ctx, newsToMirror()) // it may be lost too
		}
		// Like a minion's events, it may be lost. Its reply is checked all the same.
		_, _ = minion.Request(ctx, fleet.Load{"cmd": "_mine_get", "padding": strings.Repeat("x", size)})
	}
}

// newsToMirror returns a request that changes a minion's mine, or its cached grains.
func newsToMirror() fleet.Load {
	news := fleet.Load{"soak": time.Now().UnixNano()}
	if rand.N(4) == 0 {
		return fleet.Load{"cmd": "_pillar", "grains": news, "saltenv": nil, "pillarenv": nil, "ver": "2"}
	}
	return fleet.Load{"cmd": "_mine", "data": news}
}

func (m *minion) observe(e fleet.Event) {
	if e.Kind != fleet.Published && e.Kind != fleet.Arrived {
		m.rig.trace("%s: %v %s %v", m.id, e.Kind, e.JID, e.Err)
	}
	m.rig.ledger.write(m.id, func(a *account) {
		switch now := time.Now(); e.Kind {
		case fleet.JobReceived:
			a.runs = append(a.runs, run{e.JID, now})
		case fleet.ReturnSent:
			a.sent[e.JID] = append(a.sent[e.JID], now)
		case fleet.ReturnLost:
			a.gaveUp[e.JID] = now
		case fleet.StrayReply:
			a.strays = append(a.strays, fmt.Sprintf("at %s, %v", clock(now), e.Err))
		case fleet.PublishRefused:
			a.refused = append(a.refused, fmt.Sprintf("%s, at %s", e.JID, clock(now)))
		case fleet.SigningIn:
			a.signIns = append(a.signIns, span{from: now})
		case fleet.SignedIn, fleet.SignInFailed:
			end(a.signIns, now)
		case fleet.Subscribed:
			a.spans = append(a.spans, span{from: now})
		case fleet.Disconnected:
			end(a.spans, now)
		}
	})
}

// end ends the last span, unless it has ended.
func end(spans []span, now time.Time) {
	if n := len(spans); n > 0 && spans[n-1].to.IsZero() {
		spans[n-1].to = now
	}
}
