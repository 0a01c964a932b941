package proxy

import (
	"fmt"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/gate"
	"github.com/saltweir/saltweir/report"
)

const (
	// maxPending is far above what a minion or a syndic has under way on one connection.
	maxPending = 1024
	// No minion repeats a request sooner than retryAge, nor a stock one sooner than stockRetryAge.
	retryAge      = time.Second
	stockRetryAge = 5 * time.Second
)

// client is a minion's request connection.
type client struct {
	peer    *gate.Peer
	pending []*request
	// pinned has this connection's encrypted requests through a planned move,
	// so that a download is not spliced from two masters.
	pinned      *master
	pinnedFalls int
}

// serveRequests is the one place where a request is read.
func (pl *pool) serveRequests(peer *gate.Peer) error {
	var err error
	if gate.Aside(func() { err = pl.transport.Greet(peer.Conn) }); err != nil {
		return err
	}
	c := &client{peer: peer}
	pl.mu.Lock()
	pl.clients[c] = struct{}{}
	pl.unlock()
	defer pl.hangUp(c)

	for first := true; ; first = false {
		route, body, err := pl.transport.ReadRequest(peer.Conn)
		if err != nil {
			return err
		}
		r, err := pl.newRequest(c, route, body)
		if err != nil {
			return err
		}
		if first {
			peer.Prove()
		}
		pl.take(r)
	}
}

func (pl *pool) newRequest(c *client, route, body []byte) (_ *request, err error) {
	r := &request{pool: pl, client: c, route: route, body: body, received: time.Now()}
	if r.Request, err = envelope.ReadRequest(body, pl.config.Limits.Nesting); err != nil {
		return nil, err
	}
	if r.MinionID != "" {
		c.peer.MinionID = r.MinionID
	}
	return r, nil
}

func (pl *pool) take(r *request) {
	pl.mu.Lock()
	defer pl.unlock()
	now := r.received
	if r.Kind == report.KindClear && !slices.Contains(pl.settings.AllowCommands, r.Command) {
		why := fmt.Sprintf("the clear command %q is not one that minions send; run salt on a master, or list it in the pool's allow_commands", r.Command)
		r.turnAway(&report.Violation{Cause: report.CauseCommand, Detail: why})
		r.refuse(why, now)
		return
	}
	if r.Kind == report.KindSignIn {
		pl.publisher.signingIn(r.MinionID)
	}
	r.client.dropRetried(r, now)
	if err := r.open(); err != nil {
		r.shed(err, now)
		return
	}
	if r.master = pl.choose(r); r.master == nil || !r.master.pass(r, now) {
		pl.route(r, now)
	}
}

// dropRetried drops an unsent request of which r is the next try. A tcp minion
// that gives up on one keeps its connection open, so nothing else shows it.
// Two returns can look alike, so one that a master may yet take is given more time.
func (c *client) dropRetried(r *request, now time.Time) {
	for _, old := range c.pending {
		age := retryAge
		if old.Kind == report.KindEncrypted && old.master != nil {
			age = stockRetryAge
		}
		if old.ticket.Waiting() && old.Kind == r.Kind && old.MinionID == r.MinionID &&
			len(old.body) == len(r.body) && now.Sub(old.received) >= age {
			old.drop(report.Abandoned, "the minion has sent it again", now)
			return
		}
	}
}

func (pl *pool) hangUp(c *client) {
	pl.mu.Lock()
	defer pl.unlock()
	why := "the minion closed its connection"
	if pl.spawn == nil {
		why = "saltweir stopped"
	}
	for now := time.Now(); len(c.pending) > 0; {
		c.pending[len(c.pending)-1].drop(report.Abandoned, why, now)
	}
	delete(pl.clients, c)
}
