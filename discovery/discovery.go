// Package discovery follows the addresses behind a master's name.
//
// A name is an IP address, a host name, or an SRV name (one that starts with
// "_"). It is resolved by the system's habits: the hosts file, then the search
// domains and servers of resolv.conf. Callers drain a master that leaves an
// answer, so a failure in DNS never takes an address out of one.
package discovery

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// Config says how names are resolved. Its zero value is usable.
type Config struct {
	// Servers replaces the servers of resolv.conf, but not its search
	// domains or options. Each is IP or IP:PORT.
	Servers []string
	// MinTTL and MaxTTL clamp the time for which an answer is kept.
	// By default they are 1 s and 30 s.
	MinTTL, MaxTTL time.Duration
	// IPv6 asks for a name's IPv6 addresses even if it has IPv4 ones.
	IPv6 bool
}

// Share is what an SRV record says of an address. As in RFC 2782, the lowest
// Priority that can be reached serves, and Weight, which may be 0, divides the
// load within it.
type Share struct{ Priority, Weight int }

// Answer is the outcome of one lookup.
type Answer struct {
	Start    time.Time
	Duration time.Duration
	// Addresses are those to use from now on, and are the receiver's to keep.
	// Ports are 0 unless they came from SRV. The order is by SRV priority,
	// then by higher SRV weight, then by address.
	Addresses []netip.AddrPort
	// Shares has an entry for each of Addresses if they came from SRV records,
	// and is the receiver's to keep. Otherwise it is nil, as it is while the
	// last good answer is that of an earlier run.
	Shares map[netip.AddrPort]Share
	// TTL is the time until the next lookup, unless one is asked for.
	TTL time.Duration
	// Changed says that Addresses, their order or Shares differ from those before.
	Changed bool
	// Err is set if the lookup failed or found nothing. Addresses are then
	// the last good answer, if there was one.
	Err error
}

// Resolver looks names up. Any number of Watch calls may share one.
type Resolver struct {
	config     Config
	hostsPath  string
	resolvPath string
	dnsPort    uint16          // of a server that is given without one
	timeouts   []time.Duration // if set, they replace those of resolv.conf
}

const (
	defaultMinTTL = time.Second
	defaultMaxTTL = 30 * time.Second
	maxRetry      = 5 * time.Second
)

// New returns a Resolver. It starts nothing and reads nothing.
func New(c Config) *Resolver {
	c.Servers = slices.Clone(c.Servers)
	if c.MaxTTL <= 0 {
		c.MaxTTL = defaultMaxTTL
	}
	if c.MinTTL <= 0 {
		c.MinTTL = min(defaultMinTTL, c.MaxTTL)
	}
	c.MaxTTL = max(c.MaxTTL, c.MinTTL)
	return &Resolver{
		config:     c,
		hostsPath:  "/etc/hosts",
		resolvPath: "/etc/resolv.conf",
		dnsPort:    53,
	}
}

// Watch looks name up at once, and again whenever its TTL runs out, until ctx
// ends. After each lookup it calls found, on the caller's goroutine. last is
// the last good answer of an earlier run, or nil.
//
// A signal on again, which may be nil, asks for a lookup ahead of the TTL.
// Such lookups are at least MinTTL apart, and every signal is followed by a
// lookup that starts after it. A failed lookup is repeated after MinTTL,
// backing off to at most 5 s.
func (r *Resolver) Watch(ctx context.Context, name string, last []netip.AddrPort, again <-chan struct{}, found func(Answer)) {
	r.watch(ctx, last, again, found, func(ctx context.Context, last result) (result, error) {
		return r.resolve(ctx, name, last)
	})
}

// watch is Watch's schedule, apart from the network.
func (r *Resolver) watch(ctx context.Context, seed []netip.AddrPort, again <-chan struct{}, found func(Answer),
	resolve func(context.Context, result) (result, error),
) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	asked := make(chan struct{}, 1)
	wg.Go(func() { latch(ctx, again, asked) })

	last := result{addresses: slices.Clone(seed)}
	var retry time.Duration
	var nextAsked time.Time // no lookup is made on request before this
	for ctx.Err() == nil {
		answer := Answer{Start: time.Now()}
		next, err := resolve(ctx, last)
		if ctx.Err() != nil {
			return
		}
		answer.Duration = time.Since(answer.Start)
		if err != nil {
			retry = min(max(2*retry, r.config.MinTTL), r.config.MaxTTL, maxRetry)
			answer.TTL, answer.Err = retry, err
		} else {
			answer.TTL = min(max(next.ttl, r.config.MinTTL), r.config.MaxTTL)
			answer.Changed = !slices.Equal(next.addresses, last.addresses) || !maps.Equal(next.shares, last.shares)
			last, retry = next, 0
		}
		answer.Addresses, answer.Shares = slices.Clone(last.addresses), maps.Clone(last.shares)
		due := time.Now().Add(answer.TTL)
		found(answer)

		if sleep(ctx, due, asked) {
			if nextAsked.Before(due) {
				due = nextAsked
			}
			sleep(ctx, due, nil)
			nextAsked = time.Now().Add(r.config.MinTTL)
			// The coming lookup also serves whoever asked in the meantime.
			select {
			case <-asked:
			default:
			}
		}
	}
}

// latch keeps receiving while a lookup runs, so that a sender neither blocks
// nor needs a buffer. Closing from counts as one last signal.
func latch(ctx context.Context, from <-chan struct{}, to chan<- struct{}) {
	for open := true; open; {
		select {
		case <-ctx.Done():
			return
		case _, open = <-from:
		}
		select {
		case to <- struct{}{}:
		default:
		}
	}
}

// sleep reports whether it was ended by a signal on wake.
func sleep(ctx context.Context, until time.Time, wake <-chan struct{}) bool {
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-wake:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}
