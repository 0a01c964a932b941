package proxy

import (
	"bytes"
	"errors"
	"time"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

const (
	// maxSends stops a sign-in that kills each connection it is sent over. A
	// dying master can take as many within dyingTime, over connections not yet
	// seen to be closed.
	maxSends    = 5
	dyingTime   = time.Second
	quickToRead = 8 << 10
)

// dispatch sends as many queued requests as admission allows.
func (m *master) dispatch(now time.Time) {
	for m.live() {
		t := m.queue.Peek()
		if t == nil || !m.send(t.Request, min(m.queue.Waiting(), m.queue.Limit()-m.queue.InFlight()), now) {
			return
		}
	}
}

// pass sends r at once if it would not have to wait, and reports whether it did.
func (m *master) pass(r *request, now time.Time) bool {
	return m.live() && m.queue.Clear(&r.ticket) && m.send(r, 1, now)
}

// send reports whether a connection was free for r. If not, Dialled follows.
func (m *master) send(r *request, sendable int, now time.Time) bool {
	m.proxy.serial++
	id := m.proxy.serial
	r.link = m.upstream.Queue(transport.Request{ID: id, Body: r.body, SignIn: r.Kind == report.KindSignIn}, sendable)
	if r.link == nil {
		return false
	}
	m.proxy.flushLater(r.link)
	m.queue.Send(&r.ticket, now)
	m.sent[id] = r
	if mb := findMember(r.pool.members, m.name); mb != nil && r.client != nil {
		mb.lastSent = now
	}
	r.sentTo, r.sentAt = m.name, now
	r.sends++
	return true
}

// Dialled implements transport.Handler.
func (m *master) Dialled() {
	m.proxy.mu.Lock()
	defer m.proxy.unlock()
	m.dispatch(time.Now())
}

// Echoed implements health.Watcher.
func (m *master) Echoed(sent, now time.Time) {
	m.proxy.mu.Lock()
	defer m.proxy.unlock()
	m.queue.Echoed(sent, now)
	m.dispatch(now)
}

// Replied implements transport.Handler.
func (m *master) Replied(id uint64, body []byte) (minion *sock.Conn) {
	m.proxy.mu.Lock()
	defer m.proxy.unlock()
	now := time.Now()
	m.monitor.Replied(now)
	r := m.sent[id]
	if r == nil {
		return nil
	}
	delete(m.sent, id)
	m.queue.Answered(&r.ticket, now)
	r.land()

	reply := m.readReply(r, body)
	if reply.Outcome == report.Accepted {
		m.noteKey(reply.KeyMark, now)
		r.pool.checkPublishPort(m, reply.PublishPort, now)
	}
	if r.answer != nil {
		reply.SignedDigest, reply.SignatureDigest = envelope.Digests(body)
		if reply.Outcome == report.Accepted && r.Version >= 3 && !reply.Session {
			reply.Outcome = report.Error // the master is too old for this minion
		}
		r.answer <- answer{Answer: reply.Answer, body: bytes.Clone(body)}
	} else {
		if r.Kind == report.KindSignIn {
			r.pool.publisher.signedIn(m, r, reply.Outcome == report.Accepted && !r.ended, now)
		} else if reply.Verified {
			r.pool.publisher.answered(r.MinionID, reply.Pillar, now)
		}
		r.queueReply(body, reply, now)
		minion = r.client.peer.Conn
	}
	m.dispatch(now)
	return minion
}

// readReply lets go of the lock for a large reply: a master echoes a ping
// whole, so a peer could choose one that is slow to walk.
func (m *master) readReply(r *request, body []byte) envelope.Reply {
	if len(body) > quickToRead {
		m.dispatch(time.Now())
		m.proxy.unlock()
		defer m.proxy.mu.Lock()
	}
	return envelope.ReadReply(&r.Request, body)
}

// Closed implements transport.Handler.
func (m *master) Closed(link *sock.Conn, err error) {
	m.proxy.mu.Lock()
	defer m.proxy.unlock()
	now := time.Now()
	m.reportViolation(report.RequestPort, err)
	for id, r := range m.sent {
		if r.link == link {
			delete(m.sent, id)
			m.queue.Remove(&r.ticket)
			r.rescue(err, now)
		}
	}
	m.dispatch(now)
}

// reportViolation reports a message of the master's own that broke a limit.
func (m *master) reportViolation(port report.Port, err error) {
	var v *report.Violation
	if errors.As(err, &v) && len(m.pools) > 0 {
		m.proxy.report(&report.Refusal{
			Pool: m.pools[0].settings.Name, Port: port, Peer: m.key.request, Cause: v.Cause, Detail: "from a master: " + v.Detail,
		})
	}
}

// rescue deals with a request whose reply will never come.
func (r *request) rescue(cause error, now time.Time) {
	r.land()
	switch {
	case r.answer != nil:
		r.answer <- answer{err: cause}
	case r.ended:
	case r.pool.spawn == nil:
		r.drop(report.Abandoned, "saltweir stopped", now)
	case r.Kind == report.KindEncrypted && r.pool.transport.ReconnectTime() > 0:
		r.disownAt = now.Add(r.pool.transport.ReconnectTime())
	case r.Kind == report.KindEncrypted:
		r.disown(now)
	case r.Kind == report.KindClear:
		// It may have published a job, so only its sender can decide to repeat it.
		r.refuse("the master was lost before it answered", now)
	case r.sends >= maxSends && now.Sub(r.received) > dyingTime:
		r.drop(report.Error, "it lost its connection to a master each time it was sent", now)
	default:
		r.pool.route(r, now)
	}
}

// disown answers an encrypted request as any other master would, none of which
// can read it. The minion then signs in and resends.
func (r *request) disown(now time.Time) {
	r.reply(envelope.BadLoad, envelope.Reply{Answer: report.Answer{Outcome: report.MasterLost}}, now)
}

// sweep forgets the requests that nobody waits for, once they are written and hold no slot.
func (m *master) sweep() {
	for id, r := range m.sent {
		if r.ended && r.ticket.Outside() && r.link.Queued() == 0 {
			delete(m.sent, id)
			m.upstream.Forget(r.link)
			r.land()
		}
	}
	if m.live() {
		m.upstream.Warm()
	}
}
