package roster

import "time"

// settleTime is how long a subscription must last to count. salt-call
// subscribes under its minion's id and closes the socket in the next statement,
// and nothing else on the wire tells it from the daemon.
const settleTime = 2 * time.Second

// presence decides whether one minion is present. Its times are those of the
// roster's clock.
type presence struct {
	present bool
	open    int           // subscriptions
	settled int           // those that have lasted settleTime
	lostAt  time.Duration // when the grace ends; it counts only while none is settled
}

// leave notes the end of a subscription, and reports whether a grace began.
// One that never settled does not renew the grace: salt-call from cron must not
// hide a dead daemon.
func (p *presence) leave(settled bool, now, grace time.Duration) bool {
	p.open--
	if !settled {
		return false
	}
	p.settled--
	p.lostAt = now + grace
	return p.settled == 0
}

// decide updates present, and reports whether it changed. A subscription that
// is still young puts off a loss, since it may be the daemon coming back.
func (p *presence) decide(now time.Duration) bool {
	was := p.present
	if p.settled > 0 {
		p.present = true
	} else if p.open == 0 && now >= p.lostAt {
		p.present = false
	}
	return p.present != was
}

// timers is a queue of things whose times do not decrease.
type timers[T any] []timer[T]

type timer[T any] struct {
	at   time.Duration
	what T
}

func (q *timers[T]) add(at time.Duration, what T) { *q = append(*q, timer[T]{at, what}) }

// next removes and returns the first thing, if it is due.
func (q *timers[T]) next(now time.Duration) (what T, ok bool) {
	if len(*q) == 0 {
		*q = nil
		return what, false
	}
	first := (*q)[0]
	if first.at > now {
		return what, false
	}
	(*q)[0], *q = timer[T]{}, (*q)[1:]
	return first.what, true
}
