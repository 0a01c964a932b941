package proxy

import (
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/salt/identity"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/proxy/internal/fanout"
	"github.com/saltweir/saltweir/proxy/internal/tcp"
)

// With an identity, saltweir can read the frame in which a tcp minion names
// itself, and say the same to another master. The minion's connection then
// stays open when its master changes.

const (
	// A master does not answer a name, and ignores one whose key it has not
	// accepted. So a name is repeated until the minion is seen to sign in there.
	firstRepeat   = 2 * time.Second
	longestRepeat = 30 * time.Second
	// Each costs the master's one publisher a signature check.
	repeatEvery = 250 * time.Millisecond
	maxRepeats  = 5
)

// named is the part of a relay whose minion's name has been read.
type named struct {
	*identity.Name
	outlet   *fanout.Subscriber
	key      *saltcrypt.Crypticle // under which it was last said
	stranded bool                 // it waits for its master's key
	repeatAt time.Time
	pause    time.Duration
}

// keys returns every key that a minion of the pool is known to have been given lately.
func (r *relays) keys() (keys []*saltcrypt.Crypticle) {
	for _, mb := range r.members {
		if s := mb.standing; s != nil && s.session != nil {
			if keys = append(keys, s.session.Shared); s.former != nil {
				keys = append(keys, s.former)
			}
		}
	}
	return keys
}

// recognise reads a relay's name, if one of keys opens it.
func (r *relays) recognise(rl *relay, keys ...*saltcrypt.Crypticle) *named {
	for _, key := range keys {
		if name, ok := identity.ReadName(r.tcp.Envelope(rl.frame), key); ok {
			return &named{Name: name, key: key}
		}
	}
	return nil
}

// adopt takes a relay whose name has just been read under the hub's pacing. It
// strands one that may hold a key other than its master's, and reports that.
// If that key has only just been learnt, it is not in doubt.
func (r *relays) adopt(s *subscriber, rl *relay, justLearnt bool) (stranded bool) {
	cold := false
	if s.master != nil {
		key, coming := s.master.sharedKey()
		cold = key != nil && !key.Equal(rl.named.key)
		stranded = cold || coming && !justLearnt
	}
	rl.frame, rl.named.outlet = nil, r.hub.Join(s.peer.Conn, s.id, s.master.String(), cold)
	if cold {
		r.chilled(s.master)
	}
	if stranded {
		r.strand(rl)
	}
	return stranded
}

// cannotBeStray reports whether s has left, or its name is sure to be said under its master's key.
func (r *relays) cannotBeStray(s *subscriber) bool {
	rl := r.joined[s]
	if rl == nil || s.master == nil {
		return true
	}
	key, _ := s.master.sharedKey()
	return rl.named != nil && (rl.named.stranded || key != nil && key.Equal(rl.named.key))
}

// strand ends a relay's connection to its master, for mend to make a new one.
func (r *relays) strand(rl *relay) {
	rl.cut()
	rl.named.stranded, rl.upstream, r.suspect = true, nil, true
}

// rejoin connects a stranded relay to its master. It reports false if only the minion can.
func (r *relays) rejoin(s *subscriber, rl *relay, now time.Time) bool {
	key, coming := s.master.sharedKey()
	switch n := rl.named; {
	case coming || !s.master.live():
		r.suspect = true
	case key == nil:
		return false
	default:
		// The peers of a cluster have one key, and accept the same minions.
		if !key.Equal(n.key) && !slices.Contains(r.unheard[s.id], s) {
			r.unheard[s.id] = append(r.unheard[s.id], s)
		}
		n.key, n.stranded, n.pause, n.repeatAt = key, false, firstRepeat, now.Add(firstRepeat)
		r.attach(s, rl, tcp.Frame(n.For(key)))
	}
	return true
}

// repeat says a minion's name to its master once more, and reports whether it could.
func (r *relays) repeat(s *subscriber, now time.Time) bool {
	rl := r.joined[s]
	if rl.upstream == nil {
		return false
	}
	key, _ := s.master.sharedKey()
	if key == nil {
		return false
	}
	n := rl.named
	n.key, n.pause = key, min(2*n.pause, longestRepeat)
	n.repeatAt = now.Add(n.pause)
	rl.upstream.Queue(tcp.Frame(n.For(key)))
	r.flushLater(rl.upstream)
	return true
}

func (r *relays) repeatDue(now time.Time) {
	if now.Sub(r.repeated) < repeatEvery {
		return
	}
	r.repeated = now
	repeats := 0
	for _, subscribers := range r.unheard {
		for _, s := range subscribers {
			if now.After(r.joined[s].named.repeatAt) && r.repeat(s, now) {
				if repeats++; repeats == maxRepeats {
					return
				}
			}
		}
	}
}

// forgetUnheard stops repeating the name of those subscribers of an id that are done.
func (r *relays) forgetUnheard(id string, done func(*subscriber) bool) {
	if rest := slices.DeleteFunc(r.unheard[id], done); len(rest) > 0 {
		r.unheard[id] = rest
	} else {
		delete(r.unheard, id)
	}
}

// keyed reads the names that came before their key, and moves on those that waited for one.
func (r *relays) keyed(from *master, learnt *saltcrypt.Crypticle, now time.Time) {
	for s, rl := range r.joined {
		if rl.named != nil || learnt == nil {
			continue
		}
		if rl.named = r.recognise(rl, learnt); rl.named != nil {
			r.rename(s, rl.named.ID, now)
			r.adopt(s, rl, s.master == from)
		}
	}
	r.mend(now)
	r.outlets.keyed(from, learnt, now)
}
