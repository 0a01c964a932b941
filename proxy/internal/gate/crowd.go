package gate

import (
	"container/list"
	"fmt"
	"math"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/report"
)

// patience is how long a peer that has said nothing keeps its place in a full house.
const patience = time.Second

// Crowd counts the connections of all gates, against the limits and against
// the descriptors that the process may open.
type Crowd struct {
	descriptors func() int
	budget      *sock.Budget

	mu                sync.Mutex // guards the fields below, and each place
	limit, perAddress int
	connections       int
	used              int // descriptors: a tcp subscriber takes a second one, to its master
	addresses         map[netip.Addr]*tally
	silent            list.List // of *place, oldest first
}

type tally struct {
	connections, subscribers int
	budget                   *sock.Budget
}

// place is one connection's part in a Crowd.
type place struct {
	conn       net.Conn
	cost       int
	subscriber bool
	since      time.Time
	address    netip.Addr   // once it is known and counted
	budget     *sock.Budget // of that address
	silent     *list.Element
	evicted    error
	left       bool
}

// NewCrowd returns a Crowd of at most limit connections, perAddress from one
// address. Each address gets a share of budget.
func NewCrowd(limit, perAddress int, budget *sock.Budget) *Crowd {
	return &Crowd{budget: budget, limit: limit, perAddress: perAddress, descriptors: descriptorLimit, addresses: map[netip.Addr]*tally{}}
}

// SetLimits applies to later connections.
func (c *Crowd) SetLimits(limit, perAddress int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit, c.perAddress = limit, perAddress
}

func descriptorLimit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// spare returns the descriptors that peers may have. The rest are kept for
// masters, DNS, the admin port and the state file.
func (c *Crowd) spare() int {
	all := c.descriptors()
	return all - min(max(all/8, 40), 1024)
}

// Count returns the number of connections, and the most there may be.
func (c *Crowd) Count() (connections, limit int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.connections, min(c.limit, c.spare()-(c.used-c.connections))
}

// enter counts a new connection. A full house makes room by closing the
// connection that has been silent longest.
func (c *Crowd) enter(p *place) error {
	spare := c.spare()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.makeRoom(p.since, c.limit-1, spare-p.cost); err != nil {
		return err
	}
	c.connections++
	c.used += p.cost
	p.silent = c.silent.PushBack(p)
	return nil
}

// identify counts a connection against its source. The last eighth of the
// descriptors is kept for requests from addresses that already subscribe: a
// minion opens a new connection for each sign-in and for many of its jobs.
func (c *Crowd) identify(p *place, address netip.Addr) error {
	spare := c.spare()
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.addresses[address]
	if t == nil {
		t = &tally{budget: c.budget.Share()}
	}
	if t.connections >= c.perAddress {
		return &report.Violation{Cause: report.CausePerAddress, Detail: fmt.Sprintf(
			"the address already has %d connections; if it is a NAT gateway, raise limits.connections_per_address", t.connections)}
	}
	if p.subscriber || t.subscribers == 0 {
		if err := c.makeRoom(p.since, c.limit, spare-spare/8); err != nil {
			return err
		}
	}
	if p.left {
		return p.evicted
	}
	p.address, p.budget, c.addresses[address] = address, t.budget, t
	t.add(p, +1)
	return nil
}

func (t *tally) add(p *place, n int) {
	t.connections += n
	if p.subscriber {
		t.subscribers += n
	}
}

func (c *Crowd) makeRoom(now time.Time, connections, descriptors int) error {
	for c.connections > connections || c.used > descriptors {
		full := c.outOfDescriptors()
		if c.connections > connections {
			full = &report.Violation{Cause: report.CauseConnections, Detail: fmt.Sprintf(
				"saltweir has %d connections; raise limits.connections", c.connections)}
		}
		oldest := c.silent.Front()
		if oldest == nil || now.Sub(oldest.Value.(*place).since) < patience {
			return full
		}
		p := oldest.Value.(*place)
		p.evicted = full
		c.release(p)
		_ = p.conn.Close()
	}
	return nil
}

func (c *Crowd) outOfDescriptors() error {
	return &report.Violation{Cause: report.CauseDescriptors, Detail: fmt.Sprintf(
		"saltweir is out of file descriptors, and serves only the minions that it has; "+
			"raise the limit of %d (LimitNOFILE= in systemd, or ulimit -n) to 4 for each minion", c.descriptors())}
}

// prove says that a connection speaks Salt's protocol, so it is never evicted.
func (c *Crowd) prove(p *place) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unlist(p)
}

// leave ends a place, and returns why it was evicted if it was.
func (c *Crowd) leave(p *place) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !p.left {
		c.release(p)
	}
	return p.evicted
}

func (c *Crowd) release(p *place) {
	p.left = true
	c.unlist(p)
	c.connections--
	c.used -= p.cost
	if t := c.addresses[p.address]; t != nil {
		if t.add(p, -1); t.connections == 0 {
			delete(c.addresses, p.address)
		}
	}
}

func (c *Crowd) unlist(p *place) {
	if p.silent != nil {
		c.silent.Remove(p.silent)
		p.silent = nil
	}
}
