package pair

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/report"
)

const (
	pollTime     = time.Second
	pollPatience = 5 * time.Second
	watchTime    = 100 * time.Millisecond
	// At most 5,000 connections a second, in bursts that fit a socket's buffer.
	burstSize = 50
	burstTime = 10 * time.Millisecond
)

// Follower runs beside saltweir on both hosts of a pair.
type Follower struct {
	Addresses []netip.Addr
	StateDir  string // of this host's saltweir, for its control socket
	Own, Peer Saltweir
	Log       *slog.Logger

	mu     sync.Mutex // guards ledger
	ledger *ledger

	// These are the polling goroutine's.
	holder  []report.PoolStatus // the peer's pools, as last seen while this host was passive
	planned []order             // by the last poll
	trouble map[string]string   // what was last logged, by subject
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
	return f.watch(ctx)
}

// watch tickles the peer's connections to each address that this host holds.
// That is not only at a takeover: when a cut link heals, both hosts have held
// the address, and the one that keeps it then learns of the other's connections.
func (f *Follower) watch(ctx context.Context) error {
	var before []netip.Addr
	for sleep(ctx, watchTime) {
		held, err := heldAmong(f.Addresses)
		if err != nil {
			return err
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
	listing, err := f.Peer.Connections(ctx)
	var pools []string
	if err == nil {
		f.mu.Lock()
		pools = f.ledger.note(listing, time.Now())
		known := len(f.ledger.entries)
		f.mu.Unlock()
		f.Log.Debug("read the peer's connections", "known", known)
	}
	if running.Err() != nil {
		return
	}
	f.say(err, "the peer's connections are being read", "the peer's connections cannot be read, so a takeover would miss its new ones")

	ctx, cancel = context.WithTimeout(running, pollPatience)
	defer cancel()
	if err = f.align(ctx, pools); running.Err() == nil {
		f.say(err, "", "this host's saltweir cannot be kept in step with the holder")
	}
}

// align takes the pools in which the peer has minions on a shared address.
func (f *Follower) align(ctx context.Context, pools []string) error {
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
	if len(pools) == 0 {
		return nil
	}
	_, err = control.Passive.Send(ctx, f.StateDir, control.PassiveRequest{Pools: pools})
	f.say(err, "", "this host's saltweir cannot be told that it is passive, so it may report the minions as vanished")
	there, err := f.Peer.Status(ctx)
	if err != nil {
		return err
	}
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
func (f *Follower) say(err error, well, unwell string) {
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
