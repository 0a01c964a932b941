package master

import (
	"context"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

const (
	// A worker accepts all the connections that wait, so they must not come together.
	dialSpacing    = 2 * time.Millisecond
	dialTime       = 5 * time.Second
	redialTime     = 100 * time.Millisecond
	unacknowledged = 30 * time.Second
	sweepTime      = 500 * time.Millisecond
)

// serveQueue dials the connections that the Queue wants, and sweeps it.
func (m *Master) serveQueue(ctx context.Context) {
	var links sync.WaitGroup
	defer links.Wait()
	for _, l := range m.takeInheritedLinks() {
		links.Go(func() { m.watchLink(ctx, l) })
	}
	ticker := time.NewTicker(sweepTime)
	defer ticker.Stop()
	b := new(netio.Batch)
	m.gate.Do(func() { m.Queue.Dispatch(b) }) // what it has inherited may need dials
	for b.Flush(); ; b.Flush() {
		select {
		case <-ctx.Done():
			m.Queue.setLive(b, false)
			return
		case now := <-ticker.C:
			m.gate.Do(func() {
				m.Queue.Sweep(b, now)
				m.Queue.Dispatch(b) // a reload may have raised its limit
			})
		case <-m.Queue.links.dial:
			for ctx.Err() == nil && m.Queue.beginDial() {
				links.Go(func() { m.serveLink(ctx) })
				time.Sleep(dialSpacing)
			}
		}
	}
}

func (m *Master) linkDialer(l *link) transport.Dialer {
	giveUp := unacknowledged
	if m.Queue.links.shared {
		giveUp = probeUnacknowledged // a dead one swallows a share of every minion's requests
	}
	return transport.Dialer{
		Role: transport.RequestClient, GiveUp: giveUp,
		Receive: func(b *netio.Batch, f transport.Frame) { m.receive(b, l, f) },
	}
}

func (m *Master) serveLink(ctx context.Context) {
	var b netio.Batch
	began, l := time.Now(), &link{}
	dialCtx, cancel := context.WithTimeout(ctx, dialTime)
	conn, err := m.linkDialer(l).Dial(dialCtx, m.target)
	if cancel(); err != nil {
		task.Sleep(ctx, redialTime)
	}
	m.gate.Do(func() { m.Queue.endDial(&b, l, conn, began) })
	if b.Flush(); err == nil {
		m.watchLink(ctx, l)
	}
}

// watchLink waits for a connection to end, and hands back what was in flight on it.
func (m *Master) watchLink(ctx context.Context, l *link) {
	var b netio.Batch
	defer b.Flush()
	err, shared := l.Wait(ctx), m.Queue.links.shared
	m.Blame(report.RequestPort, err)
	m.gate.Do(func() {
		// A request that ends each connection that it is sent over takes others with it, so the next must wait.
		if shared {
			m.Queue.putOffDial()
		}
		m.Queue.lose(&b, l, err)
	})
	if shared {
		b.Flush()
		task.Sleep(ctx, redialTime)
		m.gate.Do(func() { m.Queue.endDial(&b, nil, nil, time.Time{}) })
	}
}

// receive hands a reply to its Caller.
func (m *Master) receive(b *netio.Batch, l *link, f transport.Frame) {
	if f.Kind != transport.Message && f.Kind != transport.Oversized {
		return
	}
	now := time.Now()
	c := m.Queue.answered(b, l, f.ID, now)
	// Sign-ins may have workers of their own, and so tell of the others only in a storm, which can crowd out echoes.
	if c == nil || c.Kind != report.KindSignIn || m.Queue.Load().SignIns > 0 {
		m.monitor.Replied(now)
	}
	switch {
	case c == nil:
	case f.Kind == transport.Oversized:
		m.Blame(report.RequestPort, f.Err)
		c.Caller.Advance(b, c.Result(Oversized, f.Err))
	default:
		r := c.Result(Replied, nil)
		r.From, r.Wire, r.Body, r.Reply = m, f.Wire, f.Body, envelope.ReadReply(&c.Request, f.Body)
		if m.service.replied(c, &r.Reply, now); r.Reply.Outcome == report.Accepted {
			m.noteSignIn(&r.Reply)
		}
		c.Caller.Advance(b, r)
	}
}

func (q *Queue) beginDial() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	wanted := q.links.wanted > 0
	if wanted {
		q.links.wanted--
		q.links.dialling++
	}
	return wanted
}

// putOffDial counts a dial as under way, so that none is begun in its place before endDial.
func (q *Queue) putOffDial() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.links.dialling++
}

// endDial takes the connection of a dial, which is nil if that failed.
func (q *Queue) endDial(b *netio.Batch, l *link, conn *transport.Link, began time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	if q.links.dialling--; conn != nil {
		*l = link{Link: conn, born: now, distance: now.Sub(began)}
		q.links.add(l)
	}
	q.dispatch(b, now)
}

func (q *Queue) resetLinks() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.links.reset()
}
