package pair

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/report"
)

const (
	// watchFor ends a Watch before keepalived starts the next.
	watchFor = 800 * time.Millisecond
	lookTime = 20 * time.Millisecond
	// inStepWithin covers a follower's two polls, and a host that has only just come back.
	inStepWithin = 8 * time.Second
)

var leaving = Verdict{Reason: "`saltweir pair move` is giving the address to the other host"}

// Confirm overrules a fit verdict while the address is being moved, and otherwise lets saltweir know that keepalived is asking.
func Confirm(ctx context.Context, v Verdict, stateDir string) Verdict {
	if !v.Fit {
		return v
	}
	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	if is, _ := isLeaving.Send(ctx, stateDir, check{Fit: true}); is {
		return leaving
	}
	return v
}

// Watch waits a moment for one of the two things after which a holder has nothing to wait for: an
// order to move, and the death of its saltweir. One that was stopped may be restarting, and is left to Check.
func Watch(ctx context.Context, addresses []netip.Addr, stateDir string, own []Saltweir, peer Saltweir) Verdict {
	if held, _ := heldAmong(addresses); len(held) == 0 || peer == nil {
		return Verdict{Fit: true, Reason: "this host has no address to give up"}
	}
	watching, cancel := context.WithTimeout(ctx, watchFor+lookTime)
	defer cancel()
	is, err := isLeaving.Send(watching, stateDir, check{Wait: watchFor})
	if is {
		return leaving
	}
	for ; err != nil && watching.Err() == nil; sleep(watching, lookTime) {
		if !control.Died(stateDir) {
			continue
		}
		if _, err := firstStatus(ctx, own); err == nil {
			break // it serves without its state folder
		}
		asking, cancel := context.WithTimeout(ctx, peerPatience)
		there, err := peer.Status(asking)
		if cancel(); err != nil || !there.Ready() {
			return Verdict{Fit: true, Reason: "saltweir has died, but the other host is not known to serve"}
		}
		return Verdict{Reason: "saltweir has died"}
	}
	return Verdict{Fit: true, Reason: "saltweir has neither died nor been told to move"}
}

// Mover gives this host's address to the other.
type Mover struct {
	Addresses []netip.Addr
	StateDir  string
	Own, Peer Peer
	Force     bool // whatever is known of the other host
}

// Move returns once the other host holds the address. Its errors are ready to print.
func (m Mover) Move(ctx context.Context) error {
	other, _ := m.Peer.Origin()
	if held, err := heldAmong(m.Addresses); err != nil {
		return err
	} else if len(held) == 0 {
		return fmt.Errorf("this host does not hold %s, so nothing was moved; run this on the holder", m.Addresses[0])
	}
	if !m.Force {
		if err := retry(ctx, inStepWithin, m.inStep); err != nil {
			return fmt.Errorf("%w, so the address was not moved; mend that, or add --force", err)
		}
	}
	if _, err := leave.Send(ctx, m.StateDir, struct{}{}); err != nil {
		return err
	}
	err := retry(ctx, leaveFor, func(ctx context.Context) error {
		there, err := m.Peer.PairState(ctx)
		if err == nil && there.Role != findings.Holder {
			err = errors.New("it is not the holder")
		}
		return err
	})
	switch held, _ := heldAmong(m.Addresses); {
	case len(held) > 0 && err == nil:
		return fmt.Errorf("both this host and %s hold the address; see that VRRP passes between them", other)
	case len(held) > 0:
		return errors.New("this host still holds the address, and serves as before; see that keepalived runs `saltweir pair check` here")
	case err != nil:
		return fmt.Errorf("this host gave the address up, but %s has not taken it (%w); if it does not, this host takes it back: see keepalived's log on both", other, err)
	}
	return nil
}

// retry returns the last failure if there is no success within d.
func retry(ctx context.Context, d time.Duration, try func(context.Context) error) error {
	for deadline := time.Now().Add(d); ; {
		trying, cancel := context.WithTimeout(ctx, ownPatience)
		err := try(trying)
		if cancel(); err == nil || time.Now().After(deadline) || !sleep(ctx, lookTime) {
			return err
		}
	}
}

func (m Mover) inStep(ctx context.Context) error {
	var states [2]State
	var statuses [2]report.Status
	for i, host := range []Peer{m.Own, m.Peer} {
		var err error
		if states[i], err = host.PairState(ctx); err == nil {
			statuses[i], err = host.Status(ctx)
		}
		if err != nil {
			return err
		}
	}
	return hindrance(states[0], states[1], statuses[0], statuses[1], m.Addresses)
}

// hindrance says what would make a planned move cost more than it must.
func hindrance(own, peer State, here, there report.Status, addresses []netip.Addr) error {
	switch {
	case !own.Managed:
		return errors.New("keepalived or saltweir-pair.service is not running on this host")
	case !peer.Managed:
		return errors.New("keepalived or saltweir-pair.service is not running on the other host, or that host is not fit")
	}
	for _, name := range sharedPools(here, addresses) {
		switch ours, theirs := poolNamed(here, name), poolNamed(there, name); {
		case ours.Ready && !theirs.Ready:
			return fmt.Errorf("the other host has no live master in pool %q", name)
		case ours.Moving || ours.PacedSubscribers > 0:
			return fmt.Errorf("pool %q is changing its master", name)
		case slices.ContainsFunc(ours.Masters, func(m report.MasterStatus) bool {
			other := masterAt(theirs, m.Address)
			return m.Active && !other.Active || m.Drained != other.Drained
		}):
			return fmt.Errorf("the other host has not got this one's active master and drains in pool %q", name)
		}
	}
	return nil
}
