package shared

import (
	"cmp"
	"hash/fnv"
	"slices"
	"time"

	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/publish/fanout"
	"github.com/saltweir/saltweir/report"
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

// seen is a master's last publish that was not held.
type seen struct {
	digest   uint64
	received time.Time
}

func (p *Publisher) dealtWith(m *master.Master, job *fanout.Publish) {
	p.seen[m.Name] = seen{digest(job.Wire), job.Received}
}

// Progress says, by master, what this host's minions have been sent.
func (p *Publisher) Progress() map[string]report.Progress {
	p.subs.Lock()
	defer p.subs.Unlock()
	all, now := map[string]report.Progress{}, time.Now()
	for _, m := range p.subs.Routes.Members {
		last, ok := p.seen[m.Name]
		if !ok {
			last.received = p.began
		}
		progress := report.Progress{Last: report.Mark{Digest: last.digest, Age: now.Sub(last.received)}}
		for first, ids := range p.owed(m.Master) {
			mark := report.Mark{Digest: digest(first.Wire), Age: now.Sub(first.Received)}
			progress.Owed = append(progress.Owed, report.Owed{First: mark, Minions: ids})
		}
		all[m.Name] = progress
	}
	return all
}

// owed returns the minions that are behind, by the first of m's publishes that they lack.
func (p *Publisher) owed(m *master.Master) map[*fanout.Publish][]string {
	owed := map[*fanout.Publish][]string{}
	if !p.replays() || !p.subs.Routes.Serves(m) {
		return nil
	}
	for _, peer := range p.subs.Peers() {
		if s := peer.Receiver.(*subscriber); s.Master == m && s.ID != "" {
			if first := s.Feed.Unsent(peer.Conn.Queued()); first != nil {
				owed[first] = append(owed[first], report.Text(s.ID))
			}
		}
	}
	if r := p.replay.Load(); r != nil && !r.standby {
		recent := p.subs.Hub.Recent(m.Name)
		for id, c := range r.awaited {
			since, serves := r.since(c, m)
			i, _ := slices.BinarySearchFunc(recent, since.Add(1), func(job *fanout.Publish, t time.Time) int { return job.Received.Compare(t) })
			if serves && !c.started && i < len(recent) {
				owed[recent[i]] = append(owed[recent[i]], id)
			}
		}
	}
	return owed
}

// Hold gives no subscriber a publish until the time given, so that Progress is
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
			p.dealtWith(m.Master, recent[len(recent)-1])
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

// TakeOver ends StandBy. Each minion that comes back is given what it lacked by the other host's
// Progress, and all that followed. Of a master that is not in that, it is given what came after the time heard.
func (p *Publisher) TakeOver(theirs map[string]report.Progress, heard time.Time) {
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
		progress, received := theirs[m.Name], map[uint64]time.Time{}
		for _, job := range ss.Hub.Recent(m.Name) {
			received[digest(job.Wire)] = job.Received
		}
		when := func(mark report.Mark) time.Time {
			if at := cmp.Or(received[mark.Digest], heard.Add(-mark.Age)); now.Sub(at) < standbyWindow {
				return at
			}
			return now.Add(-standbyWindow)
		}
		r.serving[m] = when(progress.Last)
		for _, owed := range progress.Owed {
			for _, id := range owed.Minions {
				if c := r.awaited[id]; c != nil {
					c.owe(m.Name, when(owed.First).Add(-1))
				}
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
