package request

import (
	"fmt"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/listen"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/route"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

const (
	// MaxPending is far above what a minion or a syndic has under way on one connection.
	MaxPending = 1024
	// No minion repeats a request sooner than retryAge.
	retryAge = time.Second
)

// client is a minion's request connection.
type client struct {
	server *Server
	peer   *listen.Peer
	proven bool

	*channel  // whose lock guards the rest
	pending   []*request
	lastEnded time.Time // when a request did, if its minion never gives up
}

// Receive is the one place where a request is read.
func (c *client) Receive(b *netio.Batch, f transport.Frame) error {
	if f.Kind != transport.Message {
		return nil
	}
	read, err := envelope.ReadRequest(f.Body, c.server.Nesting)
	if err != nil {
		return err
	}
	if read.MinionID != "" {
		c.peer.MinionID = read.MinionID
	}
	r := &request{client: c, route: f.Route}
	r.Call = master.Call{Request: read, Body: f.Body, Pool: c.server.Pool, Received: time.Now(), Caller: r, Patient: c.server.traits.NeverGivesUp}
	if !c.proven {
		c.proven = true
		c.peer.Prove()
		c.share(r)
	}
	r.Prepare(c.peer.Address.Addr())
	r.Advance(b, master.Result{Step: master.Unplaced})
	return nil
}

// Closed abandons what the minion was waiting for.
func (c *client) Closed(b *netio.Batch, _ error) {
	c.mu.Lock()
	pending := slices.Clone(c.pending)
	c.mu.Unlock()
	for _, r := range pending {
		r.Abandon(b)
	}
	c.server.leave(c)
}

// open makes r one that the minion waits for, if there is room.
func (c *client) open(b *netio.Batch, r *request) error {
	if err := c.peer.Budget().Take(len(r.Body), len(r.Body)); err != nil {
		return err
	}
	r.charged = true
	c.mu.Lock()
	if c.awaited != nil && r.Kind == report.KindEncrypted {
		if r.resends(c.awaited) {
			c.server.Spool.Discard(c.awaited.entry)
		}
		c.awaited = nil
	}
	earlier, full := c.earlierTry(r), len(c.pending) >= MaxPending
	if !full {
		c.pending = append(c.pending, r)
	}
	c.mu.Unlock()
	if full {
		return &report.Violation{Cause: report.CauseQueueLength, Detail: fmt.Sprintf(
			"one connection has %d requests under way; no minion does", MaxPending)}
	}
	if earlier != nil && earlier.Recall() {
		earlier.Advance(b, earlier.Result(master.Expired, errSentAgain))
	}
	return nil
}

// earlierTry returns a sign-in or ping that r repeats. A tcp minion that gives up
// on one keeps its connection open, so nothing else shows it. Of two encrypted
// requests nobody can tell: each has a fresh IV, and their lengths may be alike by chance.
func (c *client) earlierTry(r *request) *request {
	if r.Kind != report.KindSignIn && r.Kind != report.KindPing {
		return nil
	}
	for _, old := range slices.Backward(c.pending) {
		if old.Kind == r.Kind && old.MinionID == r.MinionID && r.Received.Sub(old.Received) >= retryAge {
			return old
		}
	}
	return nil
}

// close says that the minion waits for r no more.
func (c *client) close(r *request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.Index(c.pending, r); i >= 0 {
		c.pending = slices.Delete(c.pending, i, i+1)
	}
	if r.Patient {
		c.lastEnded = time.Now()
	}
}

// answered learns from the reply to an encrypted request.
func (c *client) answered(r *request, from *master.Master, reply *envelope.Reply, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if reply.Outcome == report.BadLoad || reply.Outcome == report.MasterLost {
		c.pinned = nil // the minion now signs in to whichever master serves
	}
	if !reply.Verified {
		return
	}
	if c.follow(from, len(r.Body), size); c.reader != from {
		c.reader = from
		c.server.keys.accepted(r.minion(), from.Name, false, time.Now())
	}
}

// choose places an encrypted request, unless the connection must stay with an earlier master.
// One that goes to a new master gets "bad load" there, which has its minion sign in and resend.
func (c *client) choose(table *route.Table, id string) *master.Master {
	placed := table.Place(id, c.peer.Address.Addr())
	c.mu.Lock()
	defer c.mu.Unlock()
	mb := table.Member(c.pinned)
	if stays := mb.Live && mb.Falls == c.pinnedFalls &&
		(placed == c.pinned || placed == nil || c.transfer.underWay() || table.InGrace(mb, placed)); !stays {
		c.pinned, c.pinnedFalls = placed, table.Member(placed).Falls
	}
	return c.pinned
}

// owed reports whether a reply is on its way from a master's Queue, or yet to be written.
func (c *client) owed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.pending, (*request).InTransit) || c.peer.Conn.Queued() > 0
}
