package notify

import (
	"maps"
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/findings"
)

const (
	maxQueued = 256
	// How long after a start saltweir needs to find again what was wrong before.
	// Missing minions take the longest, since they have presence.startup_grace.
	settleFor = 45 * time.Second
)

// outbox decides what one URL is to be told. It does no I/O and reads no clock.
type outbox struct {
	open     map[string]alert // firing, once the queue has been sent; by key
	restored map[string]bool  // those of open that the last run or the last holder found, and this one has not yet
	queue    []alert
	sending  []alert // taken from the queue, and not yet answered
	holder   holder
	ended    map[string]alert // those of a pair's other host that this one has resolved; by key
}

func newOutbox() *outbox {
	return &outbox{open: map[string]alert{}, restored: map[string]bool{}, ended: map[string]alert{}}
}

var severities = []findings.Severity{findings.Info, findings.Warning, findings.Critical}

func wanted(f findings.Finding, route config.Route) bool {
	if f.Code == heartbeat {
		return true
	}
	return slices.Index(severities, f.Severity) >= slices.Index(severities, findings.Severity(route.MinSeverity)) &&
		!slices.Contains(route.Ignore, string(f.Code))
}

// update queues what has begun and ended, and returns how many alerts it had to drop.
// An alert keeps the labels that it began with, and its end is told whatever the
// route's settings have become.
func (o *outbox) update(found []findings.Finding, s settings, settled bool, now time.Time) (dropped int) {
	lasting, notes := map[string]bool{}, map[string]string{}
	left := o.holder.leftToHolder(found, now)
	for _, f := range found {
		k := key(f)
		a, isOpen := o.open[k]
		switch {
		case f.Planned:
			notes[k] = "It is no longer an alert, because an operator has drained the master."
			continue
		case !wanted(f, s.route):
			notes[k] = "It still holds, but the route no longer takes it."
			delete(o.restored, k)
			continue
		case !isOpen && left[k]:
			continue
		case isOpen && (f.Code != findings.Failover || sameFailover(a, f, s)):
			f.Since = a.Since // which may be before a restart
			a.Finding = f
			o.open[k] = a
		case isOpen:
			a.Finding = f
			o.open[k], o.queue = a, append(o.queue, a)
		default:
			o.open[k] = s.alert(f)
			o.queue = append(o.queue, o.open[k])
		}
		lasting[k] = true
		delete(o.restored, k)
	}
	for _, k := range slices.Sorted(maps.Keys(o.open)) {
		a, note := o.open[k], notes[k]
		if lasting[k] || o.restored[k] && (!settled || unknowable(a.Finding, found)) {
			continue
		}
		if o.restored[k] && note == "" {
			note = "It has not been seen since saltweir restarted, or took a pair's address over."
		}
		delete(o.open, k)
		delete(o.restored, k)
		if a.Instance != s.Instance && len(o.ended) < maxQueued {
			o.ended[k] = a.resolve(now, note)
		}
		// A failover is over as it is told, so its end is no news to people.
		if a.Code != findings.Failover || s.route.Type != config.Slack {
			o.queue = append(o.queue, a.resolve(now, note))
		}
	}
	return o.shorten()
}

// unknowable reports whether f is about what a standby accepts, and saltweir cannot
// tell that yet: after a restart it has no sign-ins to ask with.
func unknowable(f findings.Finding, found []findings.Finding) bool {
	return (f.Code == findings.StandbyRejects || f.Code == findings.StandbyNotReady) && slices.ContainsFunc(found, func(g findings.Finding) bool {
		return g.Pool == f.Pool && g.Master == f.Master && (g.Code == findings.StandbyUnchecked || g.Code == findings.MasterDown)
	})
}

// shorten drops the oldest alerts that a later one supersedes, so that the
// receiver still ends up right. Only a queue of all different problems, which
// nothing short of a flood makes, loses its oldest outright.
func (o *outbox) shorten() (dropped int) {
	for ; len(o.queue) > maxQueued; dropped++ {
		last := map[string]int{}
		for i, a := range o.queue {
			last[a.ID] = i
		}
		drop := 0
		for i, a := range o.queue {
			if last[a.ID] != i {
				drop = i
				break
			}
		}
		o.queue = slices.Delete(o.queue, drop, drop+1)
	}
	return dropped
}

// next returns the alerts to send: the same ones until done is called.
func (o *outbox) next(most int) []alert {
	if len(o.sending) == 0 {
		n := min(most, len(o.queue))
		o.sending = slices.Clone(o.queue[:n])
		o.queue = slices.Delete(o.queue, 0, n)
	}
	return o.sending
}

func (o *outbox) done() { o.sending = nil }

func (o *outbox) unsent() []alert { return slices.Concat(o.sending, o.queue) }

func (o *outbox) firing() (alerts []alert) {
	for _, k := range slices.Sorted(maps.Keys(o.open)) {
		alerts = append(alerts, o.open[k])
	}
	return alerts
}
