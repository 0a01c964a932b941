package master

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/master/admission"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/report"
)

const askRetry = 10 * time.Millisecond

var errNoRoom = errors.New("too many requests wait for it")

// waiter is the Caller of a request of saltweir's own.
type waiter chan Result

func (w waiter) Advance(_ *netio.Batch, r Result) {
	if !r.Late {
		w <- r
	}
}

func ownCall(body []byte) (*Call, error) {
	read, err := envelope.ReadRequest(body, envelope.ReplyNesting)
	c := &Call{Request: read, Body: body, Received: time.Now(), Caller: make(waiter, 1)}
	c.Prepare(netip.Addr{})
	return c, err
}

func await(ctx context.Context, c *Call) (Result, error) {
	select {
	case r := <-c.Caller.(waiter):
		return r, r.Err
	case <-ctx.Done():
		c.Abandon(&netio.Batch{})
		return Result{}, ctx.Err()
	}
}

// Ask sends a sign-in, and returns the readable part of the reply. It gives way
// to minions' requests, and sends at most once and never after ctx has ended.
func (m *Master) Ask(ctx context.Context, signIn []byte) (report.Answer, error) {
	c, err := ownCall(signIn)
	if err != nil || c.Kind != report.KindSignIn {
		return report.Answer{}, errors.Join(errors.New("not an auth"), err)
	}
	c.ticket.Class = admission.Check
	for {
		if s := m.State(); ctx.Err() != nil {
			return report.Answer{}, ctx.Err()
		} else if !s.Live() && !s.PublisherOnly || len(*m.users.Load()) == 0 {
			return report.Answer{}, fmt.Errorf("master %s cannot be asked: %s", m, s.Reason)
		}
		if m.Queue.offer(c) {
			break
		}
		task.Sleep(ctx, askRetry)
	}
	r, err := await(ctx, c)
	r.Reply.SignedDigest, r.Reply.SignatureDigest = envelope.Digests(r.Body)
	if r.Reply.Outcome == report.Accepted && c.Version >= 3 && !r.Reply.Session {
		r.Reply.Outcome = report.Error // the master is too old for this minion
	}
	return r.Reply.Answer, err
}

// Offer sends a minion's encrypted request on saltweir's own account, and reports
// whether it has. It does so only if no other waits, and the master has slots to spare.
func (m *Master) Offer(minionID string, body []byte, caller Caller) bool {
	c := &Call{Request: envelope.Request{Kind: report.KindEncrypted, MinionID: minionID}, Body: body, Received: time.Now(), Caller: caller}
	c.Prepare(netip.Addr{})
	return m.Queue.offer(c)
}

// HasSpare reports whether Offer would send now.
func (q *Queue) HasSpare() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.admission.HasSpare("")
}

// offer sends c if the master has slots to spare.
func (q *Queue) offer(c *Call) (sent bool) {
	var b netio.Batch
	defer b.Flush()
	q.mu.Lock()
	defer q.mu.Unlock()
	if sent = q.admission.HasSpare(c.ticket.MinionID) && q.send(&b, c, 1, time.Now()); sent {
		c.queue.Store(q)
	}
	return sent
}

// exchange sends a request of the identity's. It takes its turn among those of
// the minions, and so never overlaps a sign-in of the host's own minion.
func (m *Master) exchange(ctx context.Context, body []byte) ([]byte, error) {
	c, err := ownCall(body)
	if err != nil {
		return nil, err
	}
	if !m.State().Live() {
		return nil, errDown
	}
	var b netio.Batch
	if _, err := m.Queue.Submit(&b, c, c.Received); err != nil {
		return nil, errNoRoom
	}
	b.Flush()
	r, err := await(ctx, c)
	return r.Body, err
}
