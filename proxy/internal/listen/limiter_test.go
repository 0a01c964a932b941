package listen

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/report"
)

type closer struct {
	net.Conn
	closed bool
}

func (c *closer) Close() error { c.closed = true; return nil }

var start = time.Unix(1000, 0)

// smallLimiter has 80 descriptors for peers, of which 70 are for newcomers.
func smallLimiter() *Limiter {
	c := NewLimiter(1000, 1000, netio.NewBudget(0))
	c.descriptors = func() int { return 120 }
	return c
}

func (c *Limiter) admit(source byte, subscriber bool, at time.Time) (*slot, error) {
	p := &slot{conn: &closer{}, cost: 1, subscriber: subscriber, since: at}
	if err := c.enter(p); err != nil {
		return nil, err
	}
	err := c.identify(p, netip.AddrFrom4([4]byte{10, 0, 0, source}))
	if err != nil {
		_ = c.leave(p)
	}
	return p, err
}

func (c *Limiter) fill(t *testing.T, source byte, subscriber, prove bool) (slots []*slot) {
	t.Helper()
	for {
		p, err := c.admit(source, subscriber, start)
		if v := (*report.Violation)(nil); errors.As(err, &v) {
			if v.Cause != report.CauseDescriptors || !strings.Contains(v.Detail, "LimitNOFILE") {
				t.Fatalf("refused with %s: %s", v.Cause, v.Detail)
			}
			return slots
		}
		if slots = append(slots, p); prove {
			c.prove(p)
		}
	}
}

func TestLastDescriptorsAreForMinionsThatSubscribe(t *testing.T) {
	c := smallLimiter()
	subscribers, strangers, requests := c.fill(t, 1, true, true), c.fill(t, 2, false, true), c.fill(t, 1, false, true)
	if len(subscribers) != 70 || len(strangers) != 0 || len(requests) != 10 {
		t.Fatalf("admitted %d subscribers, %d strangers and %d requests", len(subscribers), len(strangers), len(requests))
	}
	for _, p := range append(subscribers, requests...) {
		_ = c.leave(p)
	}
	if c.connections+c.used+len(c.addresses)+c.silent.Len() != 0 {
		t.Fatalf("an empty limiter counts something: %+v", c)
	}
}

func TestSilentPeerMakesRoom(t *testing.T) {
	c := smallLimiter()
	slots := c.fill(t, 1, false, false)
	c.prove(slots[0])
	if _, err := c.admit(2, true, start.Add(patience)); err != nil {
		t.Fatal(err)
	}
	for i, p := range slots {
		if closed, evicted := p.conn.(*closer).closed, c.leave(p) != nil; closed != (i == 1) || evicted != closed {
			t.Errorf("connection %d: closed %v, evicted %v", i, closed, evicted)
		}
	}
	if c.connections != 1 {
		t.Errorf("%d connections are left, want 1", c.connections)
	}
}
