package shared

import (
	"hash/fnv"
	"maps"
	"time"
)

const (
	// standbyWindow is how long the passive host of a pair keeps a publish.
	standbyWindow = 15 * time.Second
	// A minion may find the address on this host before its follower has. One that
	// has waited announceTime for that did not come by a takeover.
	announceTime = 2 * time.Second
)

// digest names a publish to the other host of a pair, which gets the same bytes.
// The start is enough, since it holds the topic and the random IV.
func digest(wire []byte) uint64 {
	sum := fnv.New64a()
	sum.Write(wire[:min(len(wire), 512)])
	return sum.Sum64()
}

// LastPublishes returns, by master, the digest of the last publish that this host has dealt with.
func (p *Publisher) LastPublishes() map[string]uint64 {
	p.subs.Lock()
	defer p.subs.Unlock()
	return maps.Clone(p.seen)
}

// Hold gives no subscriber a publish until the time given, so that LastPublishes is
// exact when the address moves. Those that are still here then get what they have missed.
func (p *Publisher) Hold(until time.Time) {
	p.subs.Lock()
	defer p.subs.Unlock()
	if !p.replays() {
		return // the other host could not make up for it
	}
	p.heldUntil = until
	p.subs.Hub.Keep(true)
	for feed := range p.subs.Hub.Subscribers() {
		feed.Defer()
	}
}

func (p *Publisher) held() bool { return !p.heldUntil.IsZero() }

func (p *Publisher) release(now time.Time) {
	r := p.replay.Load()
	waiting := r.waiting()
	for feed := range p.subs.Hub.Subscribers() {
		if !waiting[feed] {
			p.subs.Hub.CatchUp(feed, now, now)
		}
	}
	for _, m := range p.subs.Routes.Members {
		if recent := p.subs.Hub.Recent(m.Name); len(recent) > 0 {
			p.seen[m.Name] = digest(recent[len(recent)-1].Wire)
		}
	}
	p.heldUntil = time.Time{}
	p.subs.Hub.Keep(r != nil)
}

func (p *Publisher) replays() bool { return p.subs.Pool.RestartReplay > 0 && p.subs.Pool.SubscriberIDs }

// StandBy keeps the latest publishes for these minions, which the other host of a pair has.
// It ends a replay of this host's own, since the other host has given them those.
func (p *Publisher) StandBy(present []string) {
	p.subs.Lock()
	defer p.subs.Unlock()
	if !p.replays() {
		return
	}
	next := newReplay(present, time.Time{})
	next.standby = true
	if r := p.replay.Load(); r != nil {
		next.late = r.late
		for id := range next.awaited {
			if c := r.awaited[id]; c != nil && r.standby {
				next.awaited[id] = c
			}
		}
	}
	p.replay.Store(next)
	p.subs.Hub.Keep(true)
}

// TakeOver ends StandBy. Each minion that comes back is given what followed the other host's
// LastPublishes or, where this host has not got that publish, what came after those were heard.
func (p *Publisher) TakeOver(last map[string]uint64, heard time.Time) {
	ss, now := p.subs, time.Now()
	ss.Lock()
	defer ss.Unlock()
	r := p.replay.Load()
	if r == nil || !r.standby {
		return
	}
	if p.held() {
		p.release(now)
	}
	r.standby, r.until = false, now.Add(ss.Pool.RestartReplay)
	for _, m := range ss.Routes.Serving {
		r.serving[m] = heard
		for _, job := range ss.Hub.Recent(m.Name) {
			if digest(job.Wire) == last[m.Name] {
				r.serving[m] = job.Received
			}
		}
	}
}

// tickReplay does what time alone does to the publishes that are held or kept.
func (p *Publisher) tickReplay(now time.Time) {
	if p.held() && now.After(p.heldUntil) {
		p.release(now)
	}
	switch r := p.replay.Load(); {
	case r == nil || p.held():
	case r.standby:
		p.subs.Hub.Trim(now.Add(-standbyWindow))
		r.giveUp(p.subs, now)
	case r.catchUp(p.subs, now):
		p.replay.Store(nil)
		p.subs.Hub.Keep(false)
	}
}
