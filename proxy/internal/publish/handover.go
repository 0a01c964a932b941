package publish

import (
	"time"

	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/listen"
	"github.com/saltweir/saltweir/proxy/internal/transport"
)

// Save writes down every publish connection of a suspended pool. each returns
// the Subscriber of a Receiver, and adds whatever else that has.
func (ss *Subscribers) Save(w *handover.Writer, port *listen.Port, saved *handover.Pool, each func(transport.Receiver, *handover.Subscriber) *Subscriber) {
	feedOf := ss.Hub.Save(w, &saved.Hub)
	port.SavePeers(w, func(peer *listen.Peer, p handover.Peer) {
		one := handover.Subscriber{Peer: p}
		s := each(peer.Receiver, &one)
		if one.Joined, one.ID, one.Master = ss.Has(s), s.ID, s.Master.String(); s.Feed != nil {
			one.Feed = feedOf(s.Feed)
		}
		saved.Subscribers = append(saved.Subscribers, one)
	})
	for m := range ss.ahead {
		saved.Ahead = append(saved.Ahead, m.Name)
	}
}

// Heir makes the Receiver of a saved connection. It must call join with its Subscriber before it uses that.
type Heir func(peer *listen.Peer, saved *handover.Subscriber, join func(*Subscriber)) transport.Receiver

// Restore takes over those of the connections that fit, and reports whether that was all.
func (ss *Subscribers) Restore(r *handover.Reader, port *listen.Port, saved *handover.Pool, fits func(*handover.Peer) bool, heir Heir) (all bool) {
	feedOf, now := ss.Hub.Restore(r, &saved.Hub), time.Now()
	all = true
	for i := range saved.Subscribers {
		one := &saved.Subscribers[i]
		join := func(s *Subscriber) {
			if !one.Joined {
				return
			}
			s.ID, s.Master, s.serial, ss.all[s] = one.ID, ss.Routes.Named(one.Master), serials.Add(1), struct{}{}
			if ss.placed[s.Master]++; one.Feed != nil {
				s.Feed = feedOf(ss.Outlet(s.Peer), s.ID, s.Master.String(), one.Feed)
			}
			ss.report(s, true, now)
		}
		all = fits(&one.Peer) && port.Inherit(r, &one.Peer, func(peer *listen.Peer) transport.Receiver { return heir(peer, one, join) }) && all
	}
	for _, name := range saved.Ahead {
		ss.NeedKey(ss.Routes.Named(name))
	}
	return all
}
