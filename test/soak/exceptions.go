package main

import (
	"cmp"
	"slices"
	"time"
)

// exception is a loss that the manual admits to. docs/performance.md has the same list.
type exception struct {
	name string
	// covers returns the trouble that explains a loss, or nil.
	covers func(loss) *trouble
}

// loss is a return that no master has got.
type loss struct {
	*ledger
	setup
	minion  string
	job     *job
	dropped bool      // a real minion was reconnecting, by its own log
	ran     time.Time // zero if the job never reached the minion
	heard   time.Time // when the last job that it ran before was published
	until   time.Time // when it gave up, or if it never ran the job, ran a later one
}

const (
	// resubscribing bounds the time in which saltweir gets a master's publishes again.
	resubscribing = 3 * time.Second
	// shutting bounds the time after a change in which the tcp publish port may be shut,
	// or its minions not yet back. A minion that has just subscribed is closed 2 s late.
	shutting = resubscribing + 2*time.Second
	// renaming bounds the time in which its identity signs in and it subscribes for a minion.
	renaming = 8 * time.Second
	// returning bounds the time for which a minion may be trying to return a job.
	returning = 30 * time.Second
	// reconnecting bounds the time in which a minion gets publishes again.
	reconnecting = 20 * time.Second
)

var (
	minionAway = &exception{"its minion was stopped, or cut off", func(l loss) *trouble {
		if !l.ran.IsZero() {
			return first(l.find(l.minion, minionGone), func(t *trouble) bool { return !l.until.IsZero() && t.overlaps(l.until, l.until) })
		}
		return l.gapAt(l.find(l.minion, minionGone, minionCut), reconnecting)
	}}
	masterLost = &exception{"published on a master as it was lost", func(l loss) *trouble {
		if t := l.gapAt(l.find(l.job.master, masterGone), resubscribing); t != nil {
			return t
		}
		// A silent master that is taken off the list is let go, with the jobs that it had not yet got through.
		for _, mute := range l.find(l.job.master, masterMute) {
			if l.gapAt([]*trouble{mute}, 0) != nil && anyOverlaps(l.find(l.job.master, masterUnlisted), mute.from, cmp.Or(mute.to, time.Now())) {
				return mute
			}
		}
		return l.leftBehind(failover)
	}}
	saltweirRestart = &exception{"published while saltweir restarted", func(l loss) *trouble {
		if l.tcp() {
			return l.gapAt(l.find("", saltweirGone), reconnecting)
		}
		return l.gapAt(l.find("", saltweirGone), 0)
	}}
	notReplayed = &exception{"its minion was not due a replay after a restart", func(l loss) *trouble {
		return l.gapAt(slices.DeleteFunc(l.find("", saltweirGone), l.dueReplay), reconnecting)
	}}
	tcpReconnect = &exception{"a tcp minion was reconnecting", func(l loss) *trouble {
		switch {
		case l.tcp() && !l.identity && l.ran.IsZero():
			if t := l.gapAt(l.changes(), reconnecting); t != nil {
				return t
			}
			// After two changes in a row, saltweir may send back a minion that already gets jobs.
			l.heard = time.Time{}
			return l.gapAt(slices.DeleteFunc(l.changes(), l.cameAlone), reconnecting/2)
		case l.tcp() && l.dropped:
			return l.soonAfter(append(l.changes(), l.find("", saltweirGone)...), reconnecting)
		}
		return nil
	}}
	tcpRenaming = &exception{"saltweir was naming a tcp minion anew", func(l loss) *trouble {
		if !l.tcp() || !l.identity {
			return nil
		}
		return l.gapAt(l.changes(), renaming)
	}}
	overtaken = &exception{"overtaken by a planned move", func(l loss) *trouble {
		return l.leftBehind(plannedMove)
	}}
	neverReceived = &exception{"no try of its return reached saltweir", func(l loss) *trouble {
		if l.ran.IsZero() {
			return nil
		}
		tries := l.minions[l.minion].sent[l.job.jid]
		// A zeromq minion writes nothing to a peer that does not greet it, be that saltweir or a master.
		if t := first(l.find("", newsDelayed), func(t *trouble) bool { return t.overlaps(l.until, l.until) }); t != nil && !l.tcp() && len(tries) == 0 {
			return t
		}
		// A frozen saltweir may be killed after the minion has given up, and before it has read the try.
		for _, sent := range tries {
			if t := l.cutShort(sent); t != nil && t.cause == saltweirGone {
				return t
			}
		}
		return l.soonAfter(append(l.find("", saltweirGone), l.find(l.minion, minionCut)...), 0)
	}}
	readerGone = &exception{"the master that could read it never came back", func(l loss) *trouble {
		if !l.received() {
			return nil
		}
		// Its reader is the job's own master, or one that the minion met later.
		return first(l.find("", masterRenumbered), func(t *trouble) bool {
			return t.overlaps(l.ran, l.until.Add(reconnecting/2)) || t.subjects[0] == l.job.master && t.overlaps(l.job.asked, l.ran)
		})
	}}
	notStored = &exception{"saltweir restarted, and the disk was too full to keep it", func(l loss) *trouble {
		return first(l.find("", saltweirGone), func(t *trouble) bool {
			return l.received() && t.overlaps(l.ran, l.until.Add(reconnecting/2)) && l.unsaved(t)
		})
	}}
	stateLost = &exception{"presence repeated after a restart with a full disk", nil}

	exceptions = []*exception{minionAway, masterLost, saltweirRestart, notReplayed, tcpReconnect, tcpRenaming, overtaken, neverReceived, readerGone, notStored, stateLost}
)

func (l loss) explain() (*exception, *trouble) {
	allowed := exceptions
	if l.received() {
		allowed = []*exception{readerGone, notStored}
	}
	for _, e := range allowed {
		if e.covers == nil {
			continue
		}
		if t := e.covers(l); t != nil {
			return e, t
		}
	}
	return nil, nil
}

// dueReplay reports whether saltweir must have had the minion stored as present,
// and cannot have seen it sign in before it subscribed. A real one's log does not tell.
func (l loss) dueReplay(restart *trouble) bool {
	a := l.minions[l.minion]
	back := slices.IndexFunc(a.spans, func(s span) bool { return s.from.After(restart.from) })
	if a.real || back < 0 || !l.announcedAt(l.minion, restart.from.Add(-lag)) || !l.announcedAt(l.minion, restart.to) || l.unsaved(restart) {
		return false
	}
	// A sign-in that began before the subscription may end a while after it.
	return !slices.ContainsFunc(a.signIns, func(s span) bool { return s.overlaps(restart.from, a.spans[back].from.Add(lag/4)) })
}

// received reports whether a try of the return must have reached saltweir.
func (l loss) received() bool {
	a := l.minions[l.minion]
	if a.real {
		return !l.ran.IsZero() && !l.dropped
	}
	return slices.ContainsFunc(a.sent[l.job.jid], func(sent time.Time) bool { return l.cutShort(sent) == nil })
}

// cutShort finds a trouble that came before saltweir can have read and saved a try.
func (l loss) cutShort(sent time.Time) *trouble {
	arrived := sent.Add(lag)
	for _, t := range l.find("", newsDelayed) {
		if t.overlaps(sent, arrived) {
			arrived = cmp.Or(t.to, t.from.Add(patience)).Add(lag)
		}
	}
	breaks := append(l.find("", saltweirGone), l.find(l.minion, minionGone, minionCut)...)
	return first(breaks, func(t *trouble) bool { return t.overlaps(sent, arrived) })
}

// cameAlone reports whether the publish port had not just been shut, by a move or a restart.
func (l loss) cameAlone(change *trouble) bool {
	return !slices.ContainsFunc(l.find("", failover, plannedMove, saltweirGone), func(t *trouble) bool {
		return t.from.Before(change.from) && t.overlaps(change.from.Add(-shutting), change.from)
	})
}

// changes lists what ends a tcp minion's subscription at its master.
func (l loss) changes() []*trouble {
	return append(l.find("", failover, plannedMove), l.find(l.job.master, masterGone)...)
}

// gapAt finds a trouble that accounts for a job which never arrived. It must
// have begun before the minion ran its next job, and have ended at most lag
// before the publish. Once the minion has run a job that was published after
// the trouble, the trouble excuses nothing more.
func (l loss) gapAt(troubles []*trouble, lag time.Duration) *trouble {
	return first(troubles, func(t *trouble) bool {
		return l.ran.IsZero() && t.overlaps(l.job.asked.Add(-lag), l.until) && (t.to.IsZero() || !l.heard.After(t.to))
	})
}

// leftBehind finds a move away from the job's own master, between the
// operator's look at the status and the minion's next job.
func (l loss) leftBehind(move cause) *trouble { return l.gapAt(l.find(l.job.master, move), 0) }

// soonAfter finds a trouble that came shortly before a job's run, or before its minion gave up.
func (l loss) soonAfter(troubles []*trouble, lag time.Duration) *trouble {
	return first(troubles, func(t *trouble) bool { return t.overlaps(l.ran.Add(-lag), l.until) })
}

func first(troubles []*trouble, holds func(*trouble) bool) *trouble {
	if i := slices.IndexFunc(troubles, holds); i >= 0 {
		return troubles[i]
	}
	return nil
}
