package pair

import (
	"context"
	"errors"
	"time"

	"github.com/saltweir/saltweir/internal/observe/findings"
)

const (
	retryTime = 200 * time.Millisecond
	// A copy goes over every minion, so a large fleet gets fewer.
	restPerWork = 20
)

// Peer is the API of the other host's saltweir.
type Peer interface {
	Saltweir
	// PairState fails with errors.ErrUnsupported if it is of an older release.
	PairState(context.Context) (State, error)
	PairPublishes(ctx context.Context, after uint64) (Publishes, error)
	PairMinions(ctx context.Context, after string) (Minions, error)
	// Origin names it, with no password.
	Origin() (host, url string)
}

// heard is what a Follower last learnt from the other host.
type heard struct {
	state      State
	old        bool // it is of a release that has no State
	at         time.Time
	progress   progress
	progressAt time.Time
}

func (h heard) lately() bool { return time.Since(h.at) < heardFor }
func (h heard) holds() bool  { return h.lately() && h.state.Role == findings.Holder }

func (f *Follower) heardNow() heard {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.heard
}

// tell gives this host's saltweir its role, and what the other host has said.
func (f *Follower) tell(ctx context.Context) error {
	f.telling.Lock()
	defer f.telling.Unlock()
	held, err := heldAmong(f.Addresses)
	if err != nil {
		return err
	}
	h := f.heardNow()
	w := word{
		Pair: findings.Pair{Role: findings.Holder, Addresses: f.Addresses, PeerHeard: h.lately(), PeerUnready: h.lately() && !h.old && !h.state.Managed},
		Keys: f.Keys, Progress: h.progress, Age: time.Since(h.progressAt),
	}
	w.Pair.Peer, w.Pair.PeerURL = f.Peer.Origin()
	if len(held) == 0 {
		if w.Pair.Role = findings.Passive; h.lately() {
			w.Peer = h.state
		}
		if h.holds() {
			w.Pair.Holder = w.Pair.Peer
		}
	}
	ctx, cancel := context.WithTimeout(ctx, ownPatience)
	defer cancel()
	_, err = tell.Send(ctx, f.StateDir, w)
	return err
}

// followPublishes keeps the holder's last word on what it has given its minions.
func (f *Follower) followPublishes(running context.Context) {
	var count uint64
	for held := false; running.Err() == nil; {
		ctx, cancel := context.WithTimeout(running, silentAfter)
		p, err := f.Peer.PairPublishes(ctx, count)
		if cancel(); err != nil && held {
			// If the holder has crashed, its minions are reconnecting, and the address may be here before the first tickle.
			_ = f.expectReconnects(running)
		}
		if held = err == nil && p.Pools != nil; !held {
			sleep(running, retryTime)
			continue
		}
		f.mu.Lock()
		count, f.heard.progress, f.heard.progressAt = p.Count, p.Pools, time.Now()
		f.mu.Unlock()
	}
}

// followMinions copies the holder's roster, and what it knows of each minion's standbys.
func (f *Follower) followMinions(ctx context.Context) {
	for rest := pollTime; sleep(ctx, rest); {
		began := time.Now()
		if held, _ := heldAmong(f.Addresses); len(held) == 0 && f.heardNow().holds() {
			err := f.copyMinions(ctx)
			if f.say(ctx, err, "the holder's roster is being copied", "the holder's roster cannot be copied"); err != nil {
				began = time.Now()
			}
		}
		rest = max(pollTime, restPerWork*time.Since(began))
	}
}

func (f *Follower) copyMinions(running context.Context) error {
	for after := ""; ; {
		ctx, cancel := context.WithTimeout(running, pollPatience)
		page, err := f.Peer.PairMinions(ctx, after)
		if err == nil {
			_, err = adopt.Send(ctx, f.StateDir, adoption{after, page})
		}
		if cancel(); err != nil || page.Next == "" {
			return err
		}
		if page.Next <= after {
			return errors.New("its pages are out of order")
		}
		after = page.Next
	}
}
