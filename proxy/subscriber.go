package proxy

import (
	"context"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/proxy/internal/gate"
	"github.com/saltweir/saltweir/report"
)

// publisher is a pool's publish side, where the transports differ most. Run
// and serve block, and take the proxy's lock themselves; the rest, after bound,
// are called with it held.
type publisher interface {
	// bound says that the publish port has just been bound.
	bound()
	run(ctx context.Context)
	serve(ctx context.Context, peer *gate.Peer) error
	tick(now time.Time)

	// published takes a message from saltweir's own subscription to m.
	published(m *master, p publish, now time.Time)
	// firstChoice says that the pool has masters for the first time.
	firstChoice(now time.Time)
	// move takes subscribers off a master that was last heard at since, which
	// is now if the move is planned.
	move(subscribers []*subscriber, to *master, since, now time.Time)
	// rekey says that m's minions must sign in again.
	rekey(m *master)
	// keyed says that a sign-in of the identity to m has ended, with the key that it has learnt if that is news.
	keyed(m *master, learnt *saltcrypt.Crypticle, now time.Time)
	// signingIn says that a sign-in has arrived.
	signingIn(id string)
	// signedIn says that m has answered the sign-in r.
	signedIn(m *master, r *request, accepted bool, now time.Time)
	// answered says that a master has given an encrypted reply to a minion.
	answered(id string, pillar bool, now time.Time)
	// activity reports whether m's publishes are being paced, and when the last one went out.
	activity(m *master) (pacing bool, lastPublish time.Time)
	paced() int
}

// publish is a message from a master's publish port.
type publish struct {
	topic, wire []byte
	envelope    []byte // nil unless saltweir has an identity
}

// subscriber is a minion's publish connection.
type subscriber struct {
	peer   *gate.Peer
	serial uint64
	id     string
	master *master // whose publishes it gets; nil for none
}

// join places a new subscriber.
func (pl *pool) join(peer *gate.Peer, now time.Time) *subscriber {
	pl.serial++
	s := &subscriber{peer: peer, serial: pl.serial, id: peer.MinionID}
	s.master = pl.source(s)
	pl.subscribers[s] = struct{}{}
	pl.placed[s.master]++
	pl.reportSubscription(s, true, now)
	return s
}

func (pl *pool) leave(s *subscriber) {
	delete(pl.subscribers, s)
	pl.unplace(s)
	pl.reportSubscription(s, false, time.Now())
}

// rename gives a subscriber the id that it turns out to have. To the readers of reports it is a new one.
func (pl *pool) rename(s *subscriber, id string, now time.Time) {
	pl.reportSubscription(s, false, now)
	pl.serial++
	s.serial, s.id = pl.serial, id
	pl.reportSubscription(s, true, now)
}

func (pl *pool) unplace(s *subscriber) {
	if pl.placed[s.master]--; pl.placed[s.master] == 0 {
		delete(pl.placed, s.master)
	}
}

// publishOutcome tells a publish that nobody could hear from one that was for
// nobody here. Under spread, a serving master may happen to have no minions.
func (pl *pool) publishOutcome(m *master, subscribers int) report.PublishOutcome {
	if subscribers > 0 || pl.placed[m] > 0 || len(pl.serving) > 1 && len(pl.subscribers) > 0 && slices.Contains(pl.serving, m) {
		return report.Delivered
	}
	return report.NoMinions
}

func (pl *pool) reportSubscription(s *subscriber, open bool, now time.Time) {
	pl.report(&report.Subscription{
		Time: now, Pool: pl.settings.Name, Transport: pl.settings.Transport, Serial: s.serial,
		Peer: s.peer.Address, MinionID: s.id, Master: s.master.String(), Open: open,
	})
}

// moveSubscribers has every subscriber follow its minion's requests.
func (pl *pool) moveSubscribers(now time.Time) {
	type path struct{ from, to *master }
	moving := map[path][]*subscriber{}
	for s := range pl.subscribers {
		if to := pl.source(s); to != s.master {
			moving[path{s.master, to}] = append(moving[path{s.master, to}], s)
			pl.unplace(s)
			s.master = to
			pl.placed[to]++
			pl.reportSubscription(s, true, now)
		}
	}
	for path, subscribers := range moving {
		var since time.Time
		switch {
		case path.from == nil:
		case path.from.live():
			since = now
		default:
			since = path.from.lastSign
		}
		pl.publisher.move(subscribers, path.to, since, now)
	}
}
