// Package pair lets two saltweirs share an address under keepalived. Check
// tells keepalived whether a host may hold the address. A Follower keeps the
// passive host in step with the holder, and after a takeover tells minions that
// their connections are gone. A Host is saltweir's own side of that.
package pair

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/saltweir/saltweir/report"
)

// Listing is the body of /api/v1/connections, so its field names are a promise.
type Listing struct {
	Ports []Port `json:"ports"`
}

// Port is the connections that a pool has at one address and port.
type Port struct {
	Pool  string           `json:"pool"`
	Local netip.AddrPort   `json:"local"`
	Peers []netip.AddrPort `json:"peers"`
}

// connection is a TCP connection, as saltweir's side sees it.
type connection struct{ local, peer netip.AddrPort }

type poolPort struct {
	pool  string
	local netip.AddrPort
}

// Connections keeps the proxy's open connections. Its zero value is ready.
type Connections struct {
	mu sync.Mutex // guards open; the data path takes it
	// A peer may use its port again before the end of its last connection is reported, hence a count.
	open map[poolPort]map[netip.AddrPort]int
}

// Report is a report.Sink.
func (c *Connections) Report(event report.Event) {
	e, ok := event.(*report.Connection)
	if !ok || !e.Local.IsValid() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	at := poolPort{e.Pool, e.Local}
	if c.open == nil {
		c.open = map[poolPort]map[netip.AddrPort]int{}
	}
	if c.open[at] == nil {
		c.open[at] = map[netip.AddrPort]int{}
	}
	peers := c.open[at]
	switch {
	case e.Open:
		peers[e.Peer]++
	case peers[e.Peer] > 1:
		peers[e.Peer]--
	default:
		delete(peers, e.Peer)
	}
	if len(peers) == 0 {
		delete(c.open, at)
	}
}

// List returns the open connections. The peers of a port are in no order.
func (c *Connections) List() Listing {
	ports := []Port{}
	c.mu.Lock()
	for at, peers := range c.open {
		ports = append(ports, Port{at.pool, at.local, slices.AppendSeq(make([]netip.AddrPort, 0, len(peers)), maps.Keys(peers))})
	}
	c.mu.Unlock()
	slices.SortFunc(ports, func(a, b Port) int { return cmp.Or(strings.Compare(a.Pool, b.Pool), a.Local.Compare(b.Local)) })
	return Listing{ports}
}
