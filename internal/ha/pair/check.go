package pair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/saltweir/saltweir/report"
)

// Together these stay under the timeout in keepalived.conf, or a silent peer would fail the check.
const (
	ownPatience  = 2 * time.Second
	peerPatience = time.Second
)

// Saltweir is the API of a running saltweir.
type Saltweir interface {
	Status(context.Context) (report.Status, error)
	Connections(context.Context) (Listing, error)
}

// Verdict says whether a host may hold the address, and why.
type Verdict struct {
	Fit     bool
	Serving bool // every pool has a live master
	Reason  string
}

// Check judges this host. own are the ways to its saltweir, of which one must
// answer. peer may be nil, and is asked only if a pool has no master here.
func Check(ctx context.Context, own []Saltweir, peer Saltweir) Verdict {
	here, err := firstStatus(ctx, own)
	switch {
	case err != nil:
		return Verdict{Reason: err.Error()}
	case here.Ready():
		return Verdict{Fit: true, Serving: true, Reason: "every pool has a live master"}
	case peer == nil:
		return Verdict{Fit: true, Reason: "a pool has no live master, and there is no peer to ask"}
	}
	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	there, err := peer.Status(ctx)
	if err != nil {
		return Verdict{Fit: true, Reason: fmt.Sprintf("a pool has no live master, but the peer cannot be asked: %v", err)}
	}
	return compare(here, there)
}

// firstStatus takes any answer: a saltweir serves minions without its state
// folder, and so without its socket, and also with its admin port crowded.
func firstStatus(ctx context.Context, ways []Saltweir) (report.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, ownPatience)
	defer cancel()
	type answer struct {
		status report.Status
		err    error
	}
	answers := make(chan answer, len(ways))
	for _, way := range ways {
		go func() {
			status, err := way.Status(ctx)
			answers <- answer{status, err}
		}()
	}
	var failures error
	for range ways {
		a := <-answers
		if a.err == nil {
			return a.status, nil
		}
		failures = errors.Join(failures, a.err)
	}
	return report.Status{}, failures
}

// compare gives way only to a peer that is better in one pool and worse in
// none. So the two hosts never both give way.
func compare(here, there report.Status) Verdict {
	var better []string
	for _, own := range here.Pools {
		other := poolNamed(there, own.Name)
		switch {
		case own.Ready && !other.Ready:
			return Verdict{Fit: true, Reason: fmt.Sprintf("a pool has no live master, but the peer has none in pool %q", own.Name)}
		case !own.Ready && other.Ready && slices.ContainsFunc(other.Masters, func(m report.MasterStatus) bool {
			return m.Active && !masterAt(own, m.Address).Drained // a move must not undo a drain
		}):
			better = append(better, own.Name)
		}
	}
	if len(better) == 0 {
		return Verdict{Fit: true, Reason: "a pool has no live master, but the peer would do no better"}
	}
	return Verdict{Reason: fmt.Sprintf("pool %q has no live master here, and has one on the peer", better[0])}
}

// poolNamed returns the zero value if there is none.
func poolNamed(status report.Status, name string) report.PoolStatus {
	return find(status.Pools, func(p report.PoolStatus) bool { return p.Name == name })
}

// masterAt returns the zero value if there is none.
func masterAt(pool report.PoolStatus, address string) report.MasterStatus {
	return find(pool.Masters, func(m report.MasterStatus) bool { return m.Address == address })
}

func find[T any](items []T, matches func(T) bool) (found T) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		found = items[i]
	}
	return found
}
