package console

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/saltweir/saltweir/internal/ha/pair"
	"github.com/saltweir/saltweir/internal/observe/findings"
)

// Over returns a Client of the same saltweir that uses another transport.
func (c *Client) Over(transport http.RoundTripper) *Client {
	return &Client{base: c.base, transport: transport, remote: c.remote}
}

// Origin names the saltweir, with no password.
func (c *Client) Origin() (host, url string) {
	base := c.base
	base.User = nil
	return base.Host, base.String()
}

// Connections returns the open connections of every pool.
func (c *Client) Connections(ctx context.Context) (pair.Listing, error) {
	return get[pair.Listing](ctx, c, "connections", nil)
}

// PairState returns how the host stands in its pair.
func (c *Client) PairState(ctx context.Context) (pair.State, error) {
	return get[pair.State](ctx, c, "pair", nil)
}

// PairPublishes waits a moment for a publish after the count given.
func (c *Client) PairPublishes(ctx context.Context, after uint64) (pair.Publishes, error) {
	return get[pair.Publishes](ctx, c, "pair/publishes", url.Values{"after": {strconv.FormatUint(after, 10)}})
}

// PairMinions returns the page of the roster that follows an id.
func (c *Client) PairMinions(ctx context.Context, after string) (pair.Minions, error) {
	return get[pair.Minions](ctx, c, "pair/minions", url.Values{"after": {after}})
}

// pairLine says who holds the address.
func pairLine(p *findings.Pair) cell {
	switch {
	case p.Role == findings.Holder && p.PeerHeard:
		return text("This host holds %s. The other of the pair is %s.", p.Addresses[0], p.Peer)
	case p.Role == findings.Holder:
		return text("This host holds %s. The other of the pair, %s, does not answer.", p.Addresses[0], p.Peer).in(caution)
	case p.Holder != "":
		return text("This host is passive: %s holds %s. Give orders there.", p.Holder, p.Addresses[0]).in(caution)
	default:
		return text("This host is passive, and does not know who holds %s.", p.Addresses[0]).in(caution)
	}
}
