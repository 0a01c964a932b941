package proxy

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/proxy/internal/admission"
	"github.com/saltweir/saltweir/report"
)

// maxFlight is ten times a minion's patience. Only a tcp minion, which leaves
// its connection open when it gives up, can seem to wait so long.
const maxFlight = 10 * time.Minute

// request is a minion's request, from its arrival to its one report.
type request struct {
	envelope.Request
	pool        *pool
	client      *client     // nil for a request of saltweir's own
	answer      chan answer // for one of those
	route, body []byte
	received    time.Time

	ticket   admission.Ticket[*request]
	master   *master    // whose queue has the ticket; nil while the pool holds it
	link     *sock.Conn // that it is in flight on
	sentTo   string
	sentAt   time.Time
	sends    int
	ended    bool
	disownAt time.Time // if its master was lost, and the minion has not been told
	charged  int       // to its peer's budget
}

// open makes r one that a minion waits for, if there is room.
func (r *request) open() error {
	if len(r.client.pending) >= maxPending {
		return &report.Violation{Cause: report.CauseQueueLength, Detail: fmt.Sprintf(
			"one connection has %d requests under way; no minion does", maxPending)}
	}
	if err := r.client.peer.Budget().Take(len(r.body), len(r.body)); err != nil {
		return err
	}
	r.charged = len(r.body)
	r.ticket = r.newTicket()
	r.ticket.Source = r.client.peer.Address.Addr()
	r.client.pending = append(r.client.pending, r)
	r.pool.requests[r] = struct{}{}
	return nil
}

func (r *request) newTicket() admission.Ticket[*request] {
	t := admission.Ticket[*request]{Request: r, Size: len(r.body)}
	if r.Kind == report.KindSignIn {
		t.Class, t.MinionID = admission.SignIn, r.MinionID
	}
	return t
}

func (r *request) queue() *admission.Queue[*request] {
	if r.master == nil {
		return r.pool.held
	}
	return r.master.queue
}

// reply ends r with an answer of saltweir's own.
func (r *request) reply(body []byte, reply envelope.Reply, now time.Time) {
	r.queueReply(body, reply, now)
	r.pool.flushLater(r.client.peer.Conn)
}

// queueReply ends r with an answer, unless its minion has gone. The caller must see it flushed.
func (r *request) queueReply(body []byte, reply envelope.Reply, now time.Time) {
	if r.ended {
		return
	}
	c := r.client
	if reply.Outcome == report.BadLoad || reply.Outcome == report.MasterLost {
		c.pinned = nil // the minion now signs in to whichever master serves
	}
	r.pool.transport.QueueReply(c.peer.Conn, r.route, body)
	r.end(reply, len(body), now)
}

// refuse answers a clear command with an error.
func (r *request) refuse(why string, now time.Time) {
	r.reply(envelope.Refused(why), envelope.Reply{Answer: report.Answer{Outcome: report.Error}, Detail: why}, now)
}

// drop ends r with no answer.
func (r *request) drop(outcome report.Outcome, why string, now time.Time) {
	r.end(envelope.Reply{Answer: report.Answer{Outcome: outcome}, Detail: why}, 0, now)
}

// shed drops a request that there is no room for. Any answer would make things
// worse: silence makes a minion wait before it tries again.
func (r *request) shed(err error, now time.Time) {
	r.turnAway(err)
	r.drop(report.Error, err.Error(), now)
}

func (r *request) turnAway(err error) {
	var v *report.Violation
	if errors.As(err, &v) {
		r.pool.report(&report.Refusal{
			Pool: r.pool.settings.Name, Port: report.RequestPort, Peer: r.client.peer.Address,
			MinionID: r.MinionID, Cause: v.Cause, Detail: v.Detail,
		})
	}
}

// end is the one place where a request is reported. One that is in flight
// keeps its slot, since the master still does the work.
func (r *request) end(reply envelope.Reply, replyBytes int, now time.Time) {
	pl, c := r.pool, r.client
	r.ended = true
	if r.ticket.Waiting() {
		r.queue().Remove(&r.ticket)
	}
	if i := slices.Index(c.pending, r); i >= 0 {
		c.pending = slices.Delete(c.pending, i, i+1)
		delete(pl.requests, r)
	}
	r.settle()

	done := &report.Request{
		Pool: pl.settings.Name, Transport: pl.settings.Transport, Master: r.sentTo, Peer: c.peer.Address,
		MinionID: r.MinionID, Version: r.Version, Kind: r.Kind, Command: r.Command,
		Outcome: reply.Outcome, Detail: reply.Detail, Verified: reply.Verified,
		Received: r.received, QueueTime: now.Sub(r.received), Sends: r.sends,
		RequestBytes: len(r.body), ReplyBytes: replyBytes,
		Traceparent: r.Traceparent, Fingerprint: r.Fingerprint,
	}
	if r.sends > 0 {
		done.QueueTime, done.MasterTime = max(r.sentAt.Sub(r.received), 0), now.Sub(r.sentAt)
	} else if r.master != nil {
		done.Master = r.master.name
	}
	if reply.Pillar {
		done.Kind = report.KindPillar
	}
	switch {
	case r.Kind != report.KindEncrypted:
		pl.report(done)
	case reply.Outcome == report.OK && len(r.body) <= quickToRead:
		pl.reporter.routine(pl.sealed(done, r.body), now)
	default:
		pl.reportSealed(done, r.body)
	}
	if reply.Outcome == report.Accepted {
		pl.report(&report.Admitted{
			Time: now, Pool: done.Pool, Master: done.Master, MinionID: r.MinionID, SignIn: r.body, MasterKey: reply.MasterKey,
		})
	}
	r.route, r.body = nil, nil
}

// land says that r is in flight no more.
func (r *request) land() {
	r.link = nil
	r.settle()
}

// settle gives r's bytes back once neither a minion nor a connection to a master can hold them.
func (r *request) settle() {
	if r.ended && r.link == nil && r.charged > 0 {
		r.client.peer.Budget().Give(r.charged)
		r.charged = 0
	}
}

// expireRequests ends the requests whose time has come.
func (p *Proxy) expireRequests(now time.Time) {
	hold := p.config.Admission.Hold
	for r := range p.requests {
		switch age := now.Sub(r.received); {
		case !r.disownAt.IsZero() && now.After(r.disownAt):
			r.disown(now)
		case r.ticket.Waiting() && age > hold && r.master == nil:
			r.drop(report.Abandoned, fmt.Sprintf("no master was live for %s", hold), now)
		case r.ticket.Waiting() && age > hold:
			r.drop(report.Abandoned, fmt.Sprintf("its master had no slot free for %s", hold), now)
		case age > hold+maxFlight:
			r.drop(report.Abandoned, "its master never answered", now)
		}
	}
}
