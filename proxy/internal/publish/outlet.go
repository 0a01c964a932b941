package publish

import (
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/proxy/internal/listen"
	"github.com/saltweir/saltweir/proxy/internal/publish/fanout"
	"github.com/saltweir/saltweir/report"
)

// LastingPatience is how long the path to a minion that subscribes only once may be dead.
// It is over the 2 h 11 min for which Linux, by default, keeps a master's quiet connection.
const LastingPatience = 135 * time.Minute

// Outlet returns what the Hub writes a peer's publishes to.
func (ss *Subscribers) Outlet(peer *listen.Peer) fanout.Conn {
	if ss.Transport.Traits().SubscribesOnce {
		return &lasting{subs: ss, peer: peer}
	}
	return peer.Conn
}

// SayFarewell is for when saltweir stops. It takes the lock itself.
func (ss *Subscribers) SayFarewell() {
	ss.Lock()
	peers := ss.Peers()
	ss.Unlock()
	if farewell := ss.Transport.Traits().Farewell; farewell != nil {
		for _, peer := range peers {
			peer.Conn.Send(farewell)
		}
	}
}

// lasting is the connection of a minion that would never subscribe again. While that is too far
// behind it misses whole publishes, where another loses its connection. The lock of subs guards it.
type lasting struct {
	subs   *Subscribers
	peer   *listen.Peer
	behind bool // and that has been reported
}

func (l *lasting) Queue(parts ...[]byte) {
	if queued := l.peer.Conn.Queued(); queued > l.subs.MaxHeld {
		l.Abort(netio.Behind(l.subs.MaxHeld))
	} else {
		l.behind = l.behind && queued > 0
		l.peer.Conn.Queue(parts...)
	}
}

func (l *lasting) Flush() { l.peer.Conn.Flush() }

func (l *lasting) Abort(cause error) {
	if !l.behind {
		l.behind = true
		l.subs.Reporter.Refuse(report.Refusal{
			Pool: l.subs.Pool.Name, Port: report.PublishPort, Peer: l.peer.Address, Detail: "it stays connected, but misses publishes: ",
		}, cause)
	}
}
