package proxy

import (
	"maps"
	"slices"
	"time"

	"github.com/saltweir/saltweir/proxy/internal/fanout"
	"github.com/saltweir/saltweir/report"
)

const (
	// topicsTime is how long a minion with zmq_filtering is given to name its second topic.
	topicsTime = 250 * time.Millisecond
	// A minion that has started asks for its pillar within pillarTime of any
	// other request under its id, which can only be from a job of its last run.
	pillarTime = 1500 * time.Millisecond
	// One that has signed in and makes no request for doubtTime is taken to have started.
	doubtTime = 10 * time.Second
)

// returning keeps track of the zeromq minions that were present when saltweir
// last stopped, to give them what they miss until they subscribe again.
//
// A minion that has itself just started must be given no old job. Up to Salt
// 3007 only such a one signs in before it subscribes. From 3008 one that has
// lost its connection does too, and then fires its start event, where one that
// has started first asks for its pillar.
type returning struct {
	awaited map[string]*comeback // by id, as the roster writes it
	until   time.Time
	late    map[*subscriber]*comeback // subscribed, and not yet caught up
	serving map[*master]time.Time     // since when; zero for those of the first choice
}

type comeback struct {
	signedIn   bool // before it subscribed
	started    bool
	subscribed time.Time
	worked     time.Time // when it was first answered, since then, with something other than a pillar
}

// decide reports whether it is known yet if the minion has stayed. asking says that it waits for a reply.
func (c *comeback) decide(asking bool, now time.Time) (known, stayed bool) {
	switch {
	case !c.signedIn || c.started:
		return true, !c.started
	case asking:
		return false, false
	case !c.worked.IsZero():
		return now.Sub(c.worked) >= pillarTime, true
	default:
		return now.Sub(c.subscribed) >= doubtTime, false
	}
}

// newReturning returns nil if nobody is awaited.
func (b *broadcast) newReturning(now time.Time) *returning {
	if b.settings.RestartReplay == 0 || !b.settings.SubscriberIDs || len(b.memory.Present) == 0 {
		return nil
	}
	r := &returning{
		awaited: make(map[string]*comeback, len(b.memory.Present)), until: now.Add(b.settings.RestartReplay),
		late: map[*subscriber]*comeback{}, serving: map[*master]time.Time{},
	}
	for _, id := range b.memory.Present {
		r.awaited[id] = &comeback{}
	}
	b.hub.Keep(true)
	return r
}

func (r *returning) find(id string) *comeback {
	if r == nil {
		return nil
	}
	return r.awaited[report.Text(id)]
}

// subscribed reports whether s is to wait for catchUp.
func (r *returning) subscribed(s *subscriber, now time.Time) bool {
	c := r.find(s.id)
	if c == nil || c.started || !c.subscribed.IsZero() {
		return false
	}
	c.subscribed, r.late[s] = now, c
	return true
}

func (r *returning) signedIn(signIn *request) {
	// Before protocol 3 no later request would show the id.
	if c := r.find(signIn.MinionID); c != nil && c.subscribed.IsZero() {
		c.signedIn, c.started = true, c.started || signIn.Version < 3
	}
}

func (r *returning) answered(id string, pillar bool, now time.Time) {
	switch c := r.find(id); {
	case c == nil || !c.signedIn:
	case pillar:
		c.started = true
	case c.worked.IsZero() && !c.subscribed.IsZero():
		c.worked = now
	}
}

// tookOver notes from when m's publishes count: the same as for the minions that were there at the change.
func (r *returning) tookOver(m *master, since, now time.Time) {
	if r == nil || m == nil {
		return
	}
	if oldest := now.Add(-fanout.ReplayWindow); since.Before(oldest) {
		since = oldest
	}
	if _, known := r.serving[m]; !known {
		r.serving[m] = since
	}
}

// keeps reports whether some minion may yet be given what m publishes now.
func (b *broadcast) keeps(m *master) bool {
	return b.returning != nil && (b.served == nil || slices.Contains(b.serving, m))
}

// catchUp gives each minion that has stayed the publishes since its master
// began to serve, and any other those since it subscribed.
func (b *broadcast) catchUp(now time.Time) {
	r := b.returning
	maps.DeleteFunc(r.serving, func(m *master, _ time.Time) bool { return !slices.Contains(b.serving, m) })
	for _, m := range b.serving {
		r.tookOver(m, b.reported.Time, now)
	}
	asking := map[string]bool{}
	if len(r.late) > 0 {
		for request := range b.requests {
			asking[request.MinionID] = true
		}
	}
	over := now.After(r.until)
	for s, c := range r.late {
		if outlet := b.joined[s]; outlet != nil {
			known, stayed := c.decide(asking[s.id], now)
			since, serves := r.serving[s.master]
			ready := serves && (outlet.TakesAll() || now.Sub(c.subscribed) >= topicsTime)
			if !over && (!known || !ready) {
				continue
			}
			if !known || !stayed || !serves {
				since = now
			}
			b.hub.CatchUp(outlet, since, now)
		}
		delete(r.late, s)
		delete(r.awaited, report.Text(s.id))
	}
	if over || len(r.awaited) == 0 {
		b.returning = nil
		b.hub.Keep(false)
	}
}
