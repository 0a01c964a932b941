package request

import (
	"net"
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/report"
)

// idleTime stands in for the timeout of a minion that has none. It is long
// because Salt tries again at once, and an auth that runs out of tries is never made again.
const idleTime = 30 * time.Second

// channel is what one request leaves for the next of the same sender, as a rule on the same connection.
// A minion that dials for each request has one for each of its file transfers, and one for all else.
type channel struct {
	kind channelKind

	mu sync.Mutex // guards the rest, and the state of each client that has this channel
	// pinned has the encrypted requests. After a planned move it keeps
	// them only for a file transfer, or for the returns of its last jobs.
	pinned      *master.Master
	pinnedFalls int
	reader      *master.Master // that last read one of them
	transfer    transfer
	awaited     *resend
	transfers   []*channel // of the same minion
}

type channelKind uint8

const (
	ofConnection channelKind = iota
	ofMinion
	ofTransfer
)

// follow learns from an exchange whether a file transfer is under way. Its caller holds the lock.
func (c *channel) follow(m *master.Master, request, reply int) {
	switch c.kind {
	case ofConnection:
		c.transfer.answered(m, request, reply)
	case ofMinion:
		if isChunk(request) || isChunk(reply) {
			begun := &channel{kind: ofTransfer, pinned: c.pinned, pinnedFalls: c.pinnedFalls, reader: m, transfer: transfer{request: request}}
			begun.transfer.answered(m, request, reply)
			c.transfers = append(c.transfers, begun)
		}
	case ofTransfer:
		c.transfer.answeredAmongOthers(m, request, reply)
	}
}

// route returns the channel for a minion's request of this size.
func (c *channel) route(size int) *channel {
	c.mu.Lock()
	defer c.mu.Unlock()
	best, likeliest := c, unlikely
	c.transfers = slices.DeleteFunc(c.transfers, func(other *channel) bool {
		other.mu.Lock()
		defer other.mu.Unlock()
		if fit := other.transfer.expects(size); fit > likeliest {
			best, likeliest = other, fit
		}
		return other.transfer.over()
	})
	if likeliest == possible {
		best = best.branch(size)
		c.transfers = append(c.transfers, best)
	}
	return best
}

// branch returns a channel for a request that may be the end of c's push, or may be any other.
// Whatever becomes of that one, c goes on guarding the push's chunks.
func (c *channel) branch(size int) *channel {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.transfer.ended = time.Now()
	end := transfer{master: c.transfer.master, at: c.transfer.at, mixed: true, request: size}
	return &channel{kind: ofTransfer, pinned: c.pinned, pinnedFalls: c.pinnedFalls, reader: c.reader, transfer: end}
}

// share gives c the channel of the minion that r, its first request, is from.
func (c *client) share(r *request) {
	s := c.server
	if !s.traits.DialsEachRequest || r.Kind != report.KindEncrypted {
		return
	}
	if shared := s.keys.channel(r.minion()); shared != nil {
		shared = shared.route(len(r.Body))
		s.mu.Lock() // which is held by whoever reaches c other than through a request
		defer s.mu.Unlock()
		c.channel = shared
	}
}

// hangUpIdle closes the connections on which nothing is owed. A minion whose request
// was dropped has no other way to learn of it, and one that was answered is done with its connection.
func (s *Server) hangUpIdle(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.clients {
		c.mu.Lock()
		idle := len(c.pending) == 0 && !c.lastEnded.IsZero() && now.Sub(c.lastEnded) >= idleTime
		c.mu.Unlock()
		if idle && c.peer.Conn.Queued() == 0 {
			c.peer.Conn.Abort(net.ErrClosed)
		}
	}
}
