package master

import (
	"errors"
	"slices"
	"time"

	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

// On a multiplexed transport, requests share two connections. Large ones have a
// third, so that none waits while a large return is sent.
const (
	sharedLinks = 2
	largeSize   = 128 << 10
	// turn is how many requests in a row take one connection, where they can share a write.
	turn = 64
)

// On any other, a connection stays with the worker that accepted it (up to Salt
// 3007), and only a free worker accepts. So each request in flight has a
// connection of its own, and one is used again only while it is young and its worker quick.
const (
	maxAge    = 2 * time.Second
	slowReply = 50 * time.Millisecond // beyond the time that the dial took
)

var (
	errRetired = errors.New("saltweir closed the connection")
	errDown    = errors.New("it is down")
)

// link is a connection for requests.
type link struct {
	*transport.Link
	born     time.Time
	distance time.Duration // what its dial took
	id       uint64        // of its one request, unless it is shared
}

// links decides which connection carries a request, and how many to dial. Its Queue's lock guards it.
type links struct {
	shared   bool
	open     []*link
	free     []*link // those that can take a request
	wanted   int     // dials not yet begun
	dialling int
	dial     task.Signal
}

func newLinks(shared bool) links { return links{shared: shared, dial: task.NewSignal()} }

// take returns the connection for a request, or nil if there is none free.
func (ls *links) take(id uint64, size, sendable int) *link {
	n := len(ls.free)
	switch {
	case n == 0:
		ls.want(sendable)
		return nil
	case ls.shared && size >= largeSize:
		return ls.free[n-1]
	case ls.shared:
		return ls.free[id/turn%uint64(min(n, sharedLinks))]
	}
	l := ls.free[n-1]
	l.id, ls.free = id, ls.free[:n-1]
	return l
}

func (ls *links) want(n int) {
	if ls.shared {
		n = sharedLinks + 1 - len(ls.open)
	}
	if ls.wanted = max(n-ls.dialling, 0); ls.wanted > 0 {
		ls.dial.Raise()
	}
}

func (ls *links) add(l *link) {
	if ls.open = append(ls.open, l); l.id == 0 {
		ls.free = append(ls.free, l)
	}
	if ls.shared {
		l.DiscardOnClose() // its requests are then sent again or kept, and must not arrive as well
	}
}

// answered returns the id of the request that a reply over l is for, and frees l if it can be used again.
func (ls *links) answered(l *link, id uint64, inFlight func(uint64) *Call, now time.Time) uint64 {
	if ls.shared {
		return id
	} else if l.id == 0 {
		return 0
	}
	id, l.id = l.id, 0
	c := inFlight(id)
	// In a storm every sign-in is slow. A dial for each would overflow the
	// master's backlog of 5, and cost its operator a second for each lost SYN.
	quick := c != nil && (c.Kind == report.KindSignIn || now.Sub(c.trip.Sent) < l.distance+slowReply)
	if quick && now.Sub(l.born) < maxAge && slices.Contains(ls.open, l) {
		ls.free = append(ls.free, l)
	} else {
		ls.remove(l)
	}
	return id
}

// forget says that nobody waits for the reply to a request on l.
func (ls *links) forget(l *link) {
	if !ls.shared {
		ls.remove(l)
	}
}

func (ls *links) remove(l *link) {
	is := func(other *link) bool { return other == l }
	ls.open, ls.free = slices.DeleteFunc(ls.open, is), slices.DeleteFunc(ls.free, is)
	l.Abort(errRetired)
}

// sweep dials shared connections ahead of the first request, and retires others that have grown old.
func (ls *links) sweep(live bool, now time.Time) {
	if ls.shared && live {
		ls.want(0)
	}
	for _, l := range slices.Clone(ls.free) {
		if !ls.shared && now.Sub(l.born) >= maxAge {
			ls.remove(l)
		}
	}
}

// reset closes every connection, with whatever it has not yet sent.
func (ls *links) reset() {
	for _, l := range ls.open {
		l.Reset(errDown)
	}
	ls.open, ls.free, ls.wanted = nil, nil, 0
}
