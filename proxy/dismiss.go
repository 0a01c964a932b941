package proxy

import (
	"errors"
	"time"
)

const (
	// A Salt 3007 minion whose publish connection closes reconnects at once, and
	// often hangs for good if that succeeds. So the port refuses connections for
	// a while, as a restarting master's does; the minion's next try is after 1 s.
	refuseTime = 700 * time.Millisecond
	// A minion that has just subscribed is loading its modules. It would see a
	// close only after that, with the port open again, so it is left for loadingTime.
	loadingTime = 2 * time.Second
)

var errMoved = errors.New("its master has changed")

// dismiss makes tcp minions reconnect, which makes them sign in again. Those that
// are loading go together later, so that they do not keep the port shut in turn.
func (r *relays) dismiss(subscribers []*subscriber, now time.Time) {
	var ready []*subscriber
	first := r.putOff.IsZero()
	for _, s := range subscribers {
		rl := r.joined[s]
		loaded := rl.came.Add(loadingTime)
		if rl.leaving = now.Before(loaded); !rl.leaving {
			ready = append(ready, s)
		} else if first && loaded.After(r.putOff) {
			r.putOff = loaded
		}
	}
	if len(ready) > 0 {
		r.publishGate.Pause(refuseTime)
	}
	for _, s := range ready {
		s.peer.Conn.Abort(errMoved)
	}
}

// dismissDue takes up the dismissals that were put off.
func (r *relays) dismissDue(now time.Time) {
	if r.putOff.IsZero() || now.Before(r.putOff) {
		return
	}
	var leaving []*subscriber
	r.putOff = time.Time{}
	for s, rl := range r.joined {
		switch {
		case !rl.leaving:
		case s.master != nil && s.master.live():
			leaving = append(leaving, s)
		default: // a minion that cannot sign in restarts
			r.putOff = now.Add(verdictTime)
		}
	}
	r.dismiss(leaving, now)
}
