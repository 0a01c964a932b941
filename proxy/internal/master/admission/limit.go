package admission

import "time"

const (
	minLimit = 8
	maxLimit = 4096

	// An echo waits at the master as its operator's command would.
	tolerableWait = 250 * time.Millisecond
	noWait        = 25 * time.Millisecond

	minSignIns = 2
	// A tenth of a stock minion's patience.
	tolerableSignInWait = 500 * time.Millisecond
)

// limit decides how many requests a master may have in flight.
type limit struct {
	fixed   int // 0 for auto
	auto    float64
	echo    roundTrip
	pressed bool // since the last echo, the limit has kept a request waiting
	peak    int  // of requests in flight since the last echo

	// Salt can give sign-ins workers of their own, whose queue no echo sees.
	signIns float64
	signIn  roundTrip
}

func newLimit(fixed int) limit { return limit{fixed: fixed, auto: minLimit, signIns: minLimit} }

func (l *limit) total() int {
	if l.fixed > 0 {
		return l.fixed
	}
	return int(l.auto)
}

// signInShare leaves a quarter of the slots to other requests.
func (l *limit) signInShare() int { return max(l.total()*3/4, 1) }

func (l *limit) echoed(rtt time.Duration, inFlight int) {
	switch wait := l.echo.wait(rtt, l.peak == 0); {
	case wait > tolerableWait:
		l.auto *= 0.9
	case l.pressed && wait <= noWait:
		// Workers are idle, as at a distant master; adding 2 would take many seconds.
		l.auto *= 1.25
	case l.pressed:
		l.auto += 2
	default:
		// A limit far above what is used says nothing of what the master can take.
		l.auto = max(l.auto*0.9, min(l.auto, 1.25*float64(l.peak)))
	}
	l.auto = min(max(l.auto, minLimit), maxLimit)
	l.pressed, l.peak = false, inFlight
}

func (l *limit) signedIn(rtt time.Duration, alone bool) {
	if l.signIn.wait(rtt, alone) > tolerableSignInWait {
		l.signIns = max(l.signIns-0.5, minSignIns)
	} else {
		l.signIns = min(l.signIns+0.5, float64(max(l.signInShare(), minLimit)))
	}
}

// roundTrip splits a round trip into distance and waiting.
type roundTrip struct {
	shortest time.Duration
	seen     bool
}

// wait returns rtt less the shortest seen. One measured with nothing else in
// flight pulls the shortest up, in case the path has become longer.
func (r *roundTrip) wait(rtt time.Duration, alone bool) time.Duration {
	switch {
	case !r.seen || rtt < r.shortest:
		r.shortest, r.seen = rtt, true
	case alone:
		r.shortest += min(rtt-r.shortest, tolerableWait) / 8
	}
	return rtt - r.shortest
}
