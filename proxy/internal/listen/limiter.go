package listen

import (
	"container/list"
	"fmt"
	"io"
	"math"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/report"
)

// patience is how long a peer that has said nothing keeps its connection when saltweir is full.
const patience = time.Second

// Limiter counts the connections of all ports, against the limits and against
// the descriptors that the process may open.
type Limiter struct {
	descriptors func() int
	budget      *netio.Budget

	mu                sync.Mutex // guards the fields below, and each slot
	limit, perAddress int
	connections       int
	used              int // descriptors: a tcp subscriber takes a second one, to its master
	addresses         map[netip.Addr]*tally
	silent            list.List   // of *slot, oldest first
	evicted           []io.Closer // for unlock to close
}

type tally struct {
	connections, subscribers int
	budget                   *netio.Budget
}

// slot is one connection's part in a Limiter.
type slot struct {
	conn       io.Closer
	cost       int
	subscriber bool
	since      time.Time
	address    netip.Addr    // once it is known and counted
	budget     *netio.Budget // of that address
	silent     *list.Element
	evicted    error
	left       bool
}

// NewLimiter returns a Limiter of at most limit connections, perAddress from one
// address. Each address gets a share of budget.
func NewLimiter(limit, perAddress int, budget *netio.Budget) *Limiter {
	return &Limiter{budget: budget, limit: limit, perAddress: perAddress, descriptors: descriptorLimit, addresses: map[netip.Addr]*tally{}}
}

// SetLimits applies to later connections.
func (c *Limiter) SetLimits(limit, perAddress int) {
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
func spare(descriptors int) int { return descriptors - min(max(descriptors/8, 40), 1024) }

// unlock releases mu, and then closes the connections that were evicted under it.
func (c *Limiter) unlock() {
	evicted := c.evicted
	c.evicted = nil
	c.mu.Unlock()
	for _, conn := range evicted {
		_ = conn.Close()
	}
}

// Count returns the number of connections, and the most there may be.
func (c *Limiter) Count() (connections, limit int) {
	descriptors := c.descriptors()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.connections, min(c.limit, spare(descriptors)-(c.used-c.connections))
}

// enter counts a new connection. A full Limiter makes room by closing the
// connection that has been silent longest.
func (c *Limiter) enter(p *slot) error {
	all := c.descriptors()
	c.mu.Lock()
	defer c.unlock()
	if err := c.makeRoom(p.since, c.limit-1, spare(all)-p.cost, all); err != nil {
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
func (c *Limiter) identify(p *slot, address netip.Addr) error {
	all := c.descriptors()
	c.mu.Lock()
	defer c.unlock()
	t := c.tallyOf(address)
	if t.connections >= c.perAddress {
		return &report.Violation{Cause: report.CausePerAddress, Detail: fmt.Sprintf(
			"the address already has %d connections; if it is a NAT gateway, raise limits.connections_per_address", t.connections)}
	}
	if p.subscriber || t.subscribers == 0 {
		if err := c.makeRoom(p.since, c.limit, spare(all)-spare(all)/8, all); err != nil {
			return err
		}
	}
	if p.left {
		return p.evicted
	}
	c.countAgainst(p, address, t)
	return nil
}

func (c *Limiter) tallyOf(address netip.Addr) *tally {
	if t := c.addresses[address]; t != nil {
		return t
	}
	return &tally{budget: c.budget.Share()}
}

func (c *Limiter) countAgainst(p *slot, address netip.Addr, t *tally) {
	p.address, p.budget, c.addresses[address] = address, t.budget, t
	t.add(p, +1)
}

func (t *tally) add(p *slot, n int) {
	t.connections += n
	if p.subscriber {
		t.subscribers += n
	}
}

func (c *Limiter) makeRoom(now time.Time, connections, descriptors, all int) error {
	for c.connections > connections || c.used > descriptors {
		full := outOfDescriptors(all)
		if c.connections > connections {
			full = &report.Violation{Cause: report.CauseConnections, Detail: fmt.Sprintf(
				"saltweir has %d connections; raise limits.connections", c.connections)}
		}
		oldest := c.silent.Front()
		if oldest == nil || now.Sub(oldest.Value.(*slot).since) < patience {
			return full
		}
		p := oldest.Value.(*slot)
		p.evicted = full
		c.release(p)
		c.evicted = append(c.evicted, p.conn)
	}
	return nil
}

func outOfDescriptors(limit int) error {
	return &report.Violation{Cause: report.CauseDescriptors, Detail: fmt.Sprintf(
		"saltweir is out of file descriptors, and serves only the minions that it has; "+
			"raise the limit of %d (LimitNOFILE= in systemd, or ulimit -n) to 4 for each minion", limit)}
}

// replace changes how a connection is closed, and returns why it was evicted if it has been.
func (c *Limiter) replace(p *slot, conn io.Closer) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.conn = conn
	return p.evicted
}

// prove says that a connection speaks Salt's protocol, so it is never evicted.
func (c *Limiter) prove(p *slot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unlist(p)
}

// leave ends a slot, and returns why it was evicted if it was.
func (c *Limiter) leave(p *slot) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !p.left {
		c.release(p)
	}
	return p.evicted
}

func (c *Limiter) release(p *slot) {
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

func (c *Limiter) unlist(p *slot) {
	if p.silent != nil {
		c.silent.Remove(p.silent)
		p.silent = nil
	}
}
