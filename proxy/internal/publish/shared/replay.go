package shared

import (
	"maps"
	"time"

	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/publish"
	"github.com/saltweir/saltweir/proxy/internal/publish/fanout"
	"github.com/saltweir/saltweir/proxy/internal/request"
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

// replay keeps track of the minions that were present when saltweir
// last stopped, or that the other host of a pair has, to give them what they
// miss until they subscribe again.
//
// A minion that has itself just started must be given no old job. Up to Salt
// 3007 only such a one signs in before it subscribes. From 3008 one that has
// lost its connection does too, and then fires its start event, where one that
// has started first asks for its pillar.
type replay struct {
	awaited map[string]*absentee // by id, as the roster writes it
	until   time.Time
	standby bool                              // the other host still has them
	late    map[*publish.Subscriber]*absentee // subscribed, and not yet caught up
	serving map[*master.Master]time.Time      // since when; zero for those of the first choice
}

type absentee struct {
	signedIn   bool // before it subscribed
	started    bool
	asked      bool // at the last look, so that its reply may be on its way here
	subscribed time.Time
	worked     time.Time // when it was first answered, since then, with something other than a pillar

	owed map[string]time.Time // by master, after when the other host of a pair had sent it nothing
}

func (c *absentee) owe(master string, since time.Time) {
	if c.owed == nil {
		c.owed = map[string]time.Time{}
	}
	c.owed[master] = since
}

// since returns the time after which a minion that has stayed lacks m's publishes.
func (r *replay) since(c *absentee, m *master.Master) (since time.Time, serves bool) {
	since, serves = r.serving[m]
	if owed, ok := c.owed[m.String()]; ok && owed.Before(since) {
		since = owed
	}
	return since, serves
}

// decide reports whether it is known yet if the minion has stayed. asking says that it waits for a reply.
func (c *absentee) decide(asking bool, now time.Time) (known, stayed bool) {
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

func newReplay(present []string, until time.Time) *replay {
	r := &replay{
		awaited: make(map[string]*absentee, len(present)), until: until,
		late: map[*publish.Subscriber]*absentee{}, serving: map[*master.Master]time.Time{},
	}
	for _, id := range present {
		r.awaited[id] = &absentee{}
	}
	return r
}

func (r *replay) find(id string) *absentee {
	if r == nil {
		return nil
	}
	return r.awaited[report.Text(id)]
}

// subscribed has an awaited minion wait for catchUp.
func (r *replay) subscribed(s *publish.Subscriber, now time.Time) {
	if c := r.find(s.ID); c != nil && !c.started && c.subscribed.IsZero() {
		c.subscribed, r.late[s] = now, c
		s.Feed.Defer()
	}
}

func (r *replay) answered(a request.Answer, now time.Time) {
	switch c := r.find(a.MinionID); {
	case c == nil || !a.Verified:
	case a.Kind == report.KindSignIn:
		if c.subscribed.IsZero() { // before protocol 3 no later request would show the id
			c.signedIn, c.started = true, c.started || a.Version < 3
		}
	case !c.signedIn:
	case a.Pillar:
		c.started = true
	case c.worked.IsZero() && !c.subscribed.IsZero():
		c.worked = now
	}
}

// tookOver notes from when m's publishes count: the same as for the minions that were there at the change.
func (r *replay) tookOver(m *master.Master, since, now time.Time) {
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

// catchUp gives each minion that has stayed the publishes since its master began
// to serve, and any other those since it subscribed. It reports whether nobody is awaited any more.
func (r *replay) catchUp(ss *publish.Subscribers, now time.Time) (done bool) {
	maps.DeleteFunc(r.serving, func(m *master.Master, _ time.Time) bool { return !ss.Routes.Serves(m) })
	for _, m := range ss.Routes.Serving {
		r.tookOver(m, ss.Routes.Since, now)
	}
	asking := map[string]bool{}
	if len(r.late) > 0 {
		for _, q := range ss.Routes.Queues() {
			for _, call := range q.Calls(ss.Pool.Name) {
				asking[call.MinionID] = true
			}
		}
	}
	over := now.After(r.until)
	for s, c := range r.late {
		if ss.Has(s) {
			known, stayed := c.decide(asking[s.ID] || c.asked, now)
			since, serves := r.since(c, s.Master)
			ready := serves && (s.Feed.TakesAll() || now.Sub(c.subscribed) >= topicsTime)
			if c.asked = asking[s.ID]; !over && (!known || !ready) {
				continue
			}
			if !known || !stayed || !serves {
				since = now
			}
			ss.Hub.CatchUp(s.Feed, since, now)
		}
		delete(r.late, s)
		delete(r.awaited, report.Text(s.ID))
	}
	return over || len(r.awaited) == 0
}

// giveUp lets those that have subscribed to a passive host go on with nothing old.
func (r *replay) giveUp(ss *publish.Subscribers, now time.Time) {
	for s, c := range r.late {
		if now.Sub(c.subscribed) < announceTime {
			continue
		}
		if ss.Has(s) {
			ss.Hub.CatchUp(s.Feed, now, now)
		}
		delete(r.late, s)
		delete(r.awaited, report.Text(s.ID))
	}
}

// waiting returns the subscribers that r is yet to catch up.
func (r *replay) waiting() map[*fanout.Subscriber]bool {
	feeds := map[*fanout.Subscriber]bool{}
	if r != nil {
		for s := range r.late {
			feeds[s.Feed] = true
		}
	}
	return feeds
}
