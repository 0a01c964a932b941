package pair

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/report"
)

const (
	pollTime     = time.Second
	pollPatience = 5 * time.Second
	watchTime    = 50 * time.Millisecond
	// At most 5,000 connections a second, in bursts that fit a socket's buffer.
	burstSize = 50
	burstTime = 10 * time.Millisecond
)

// Follower runs beside saltweir on both hosts of a pair.
type Follower struct {
	Addresses []netip.Addr
	StateDir  string   // of this host's saltweir, for its control socket
	Keys      []string // with which that saltweir is to prove its answers
	Own       Saltweir
	Peer      Peer
	Log       *slog.Logger

	telling sync.Mutex // keeps an old role from overtaking a new one

	mu      sync.Mutex // guards these three
	ledger  *ledger
	heard   heard
	trouble map[string]string // what was last logged, by subject

	// These are the polling goroutine's.
	holder  []report.PoolStatus // the peer's pools, as last seen while this host was passive
	planned []order             // by the last poll
}

// Run follows until ctx ends. It fails at once if it could never tickle.
func (f *Follower) Run(ctx context.Context) error {
	for _, address := range f.Addresses {
		anywhere := netip.IPv6Unspecified()
		if address.Is4() {
			anywhere = netip.IPv4Unspecified()
		}
		socket, err := rawSocket(anywhere)
		if err != nil {
			return err
		}
		_ = socket.Close()
	}
	f.ledger, f.trouble = newLedger(f.Addresses), map[string]string{}
	f.Log.Info("the follower is running", "addresses", f.Addresses)
	if host, url := f.Peer.Origin(); len(f.Keys) == 0 && !strings.HasPrefix(url, "https:") {
		f.Log.Warn("whoever answers at the peer's address is believed while this host is passive; set key_file in pair.yaml on both hosts", "peer", host)
	}

	// A poll of a lost peer takes seconds to fail, just when the tickles are due.
	var polling sync.WaitGroup
	defer polling.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	polling.Go(func() {
		for f.poll(ctx); sleep(ctx, pollTime); {
			f.poll(ctx)
		}
	})
	polling.Go(func() { f.followPublishes(ctx) })
	polling.Go(func() { f.followMinions(ctx) })
	return f.watch(ctx)
}

// watch tickles the peer's connections to each address that this host holds.
// That is not only at a takeover: when a cut link heals, both hosts have held
// the address, and the one that keeps it then learns of the other's connections.
func (f *Follower) watch(ctx context.Context) error {
	var before []netip.Addr
	var told time.Time
	for sleep(ctx, watchTime) {
		held, err := heldAmong(f.Addresses)
		if err != nil {
			return err
		}
		// Before any tickle, so that a minion which comes back is expected.
		if !slices.Equal(held, before) || time.Since(told) >= pollTime {
			f.say(ctx, f.tell(ctx), "", "this host's saltweir cannot be told its role")
			told = time.Now()
		}
		for _, address := range f.Addresses {
			switch holds, had := slices.Contains(held, address), slices.Contains(before, address); {
			case holds:
				if !had {
					f.Log.Info("this host holds the address", "address", address)
				}
				f.tickleDue(ctx, address)
			case had:
				f.Log.Info("this host has given the address up", "address", address)
				f.mu.Lock()
				f.ledger.rewind(address)
				f.mu.Unlock()
			}
		}
		before = held
	}
	return nil
}

func (f *Follower) tickleDue(ctx context.Context, address netip.Addr) {
	f.mu.Lock()
	due := f.ledger.take(address, time.Now())
	f.mu.Unlock()
	if len(due) == 0 {
		return
	}
	var notRefusing, notSent error
	for burst := range slices.Chunk(due, burstSize) {
		// A saltweir that cannot be told is no reason to leave minions deaf.
		if notRefusing == nil {
			notRefusing = f.expectReconnects(ctx)
		}
		if held, _ := heldAmong([]netip.Addr{address}); len(held) == 0 {
			return
		}
		if err := tickle(address, burst); err != nil {
			notSent = err
		}
		if !sleep(ctx, burstTime) {
			return
		}
	}
	f.Log.Info("tickled the peer's connections", "address", address, "connections", len(due))
	if notSent != nil {
		f.Log.Warn("some tickles were not sent, so those minions may stay deaf until their TCP keepalive", "error", notSent)
	}
	if notRefusing != nil {
		f.Log.Warn("saltweir was not told of the tickles, so 3007 minions on tcp may hang", "error", notRefusing)
	}
}

func (f *Follower) expectReconnects(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, ownPatience)
	defer cancel()
	_, err := control.ExpectReconnects.Send(ctx, f.StateDir, struct{}{})
	return err
}

func (f *Follower) poll(running context.Context) {
	ctx, cancel := context.WithTimeout(running, pollPatience)
	defer cancel()
	role, err := f.readPeer(ctx)
	f.say(running, err, "the peer's connections are being read", "the peer's connections cannot be read, so a takeover would miss its new ones")

	ctx, cancel = context.WithTimeout(running, pollPatience)
	defer cancel()
	f.say(running, f.align(ctx, role), "", "this host's saltweir cannot be kept in step with the holder")
}

// readPeer returns the other host's role.
func (f *Follower) readPeer(ctx context.Context) (findings.Role, error) {
	listing, err := f.Peer.Connections(ctx)
	if err != nil {
		return "", err
	}
	f.mu.Lock()
	hasMinions := f.ledger.note(listing, time.Now())
	known := len(f.ledger.entries)
	f.mu.Unlock()

	state, err := f.Peer.PairState(ctx)
	old := errors.Is(err, errors.ErrUnsupported)
	if err != nil && !old {
		return "", err
	}
	// One that is of an older release, or has no follower, shows its role only by its minions.
	if state.Role == "" && hasMinions {
		state.Role = findings.Holder
	}
	f.mu.Lock()
	f.heard.state, f.heard.old, f.heard.at = state, old, time.Now()
	f.mu.Unlock()
	f.Log.Debug("read the peer's connections", "known", known)
	_ = f.tell(ctx) // watch logs a failure
	return state.Role, nil
}

// align gives this host's saltweir the holder's drains and active masters.
func (f *Follower) align(ctx context.Context, peer findings.Role) error {
	held, err := heldAmong(f.Addresses)
	if err != nil {
		return err
	}
	last := f.planned
	f.planned = nil
	if len(held) > 0 {
		orders, err := f.plan(ctx, toRelease)
		if err == nil {
			f.holder = nil
			err = f.give(ctx, orders)
		}
		return err
	}
	if peer != findings.Holder {
		return nil
	}
	there, err := f.Peer.Status(ctx)
	if err != nil {
		return err
	}
	pools := sharedPools(there, f.Addresses)
	there.Pools = slices.DeleteFunc(there.Pools, func(p report.PoolStatus) bool { return !tells(p) || !slices.Contains(pools, p.Name) })
	if len(there.Pools) == 0 {
		return nil
	}
	f.holder = there.Pools
	// The hosts see a master fail at different moments, so a difference must last for two polls.
	if f.planned, err = f.plan(ctx, toMatch); err != nil || !slices.Equal(f.planned, last) {
		return err
	}
	return f.give(ctx, f.planned)
}

func (f *Follower) plan(ctx context.Context, decide func(own, holder report.PoolStatus) []order) (orders []order, err error) {
	if len(f.holder) == 0 {
		return nil, nil
	}
	here, err := f.Own.Status(ctx)
	for _, pool := range f.holder {
		orders = append(orders, decide(poolNamed(here, pool.Name), pool)...)
	}
	return orders, err
}

func (f *Follower) give(ctx context.Context, orders []order) (refused error) {
	for _, o := range orders {
		if _, err := o.command.Send(ctx, f.StateDir, o.OrderRequest); err != nil {
			refused = err
			continue
		}
		f.Log.Info("gave saltweir an order", "order", string(o.command), "pool", o.Pool, "master", o.Master)
	}
	return refused
}

// say logs a trouble when it begins, and its end if there are words for that.
func (f *Follower) say(ctx context.Context, err error, well, unwell string) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	state := well
	if err != nil {
		state = unwell
	}
	switch {
	case f.trouble[unwell] == state:
	case err != nil:
		f.Log.Warn(unwell, "error", err)
	case well != "":
		f.Log.Info(well)
	}
	f.trouble[unwell] = state
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
