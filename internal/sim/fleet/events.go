package fleet

import (
	"fmt"
	"strings"
)

// Kind is a thing that can happen to a minion.
type Kind int

// The kinds of Event.
const (
	Started        Kind = iota // its first sign-in was accepted
	SignedIn                   // any sign-in was accepted
	SignInTimedOut             // one try got no reply in time
	SignInFailed               // it ran out of tries, or the reply was an error
	Pending                    // its key is not accepted yet; it will ask again
	Rejected                   // its key is rejected, so it has stopped for good
	Disconnected               // its subscription was closed; it will reconnect
	Published                  // it read a publish, meant for it or not
	PublishLost                // a publish did not decrypt, and signing in did not help
	PublishRefused             // a publish came twice, or after a later one
	JobReceived                // a publish targeted it
	JobReturned                // the master took its return
	ReturnLost                 // it ran out of tries for a return
	TimedOut                   // one try of a return or request got no reply in time
	BadLoad                    // a reply made it sign in and send again
	Subscribed                 // it has opened a subscription, and on tcp has named itself
	StrayReply                 // it got the reply to a request that was not its own
	SigningIn                  // it has begun a sign-in
	ReturnSent                 // it has written one try of a return to an open connection
	Arrived                    // a publish has come, which it reads once Observe has returned
	kinds
)

func (k Kind) String() string {
	return [kinds]string{
		"started", "signed in", "sign-in timed out", "sign-in failed", "pending", "rejected", "disconnected", "published",
		"publish lost", "publish refused", "job received", "job returned", "return lost", "timed out", "bad load",
		"subscriptions", "stray reply", "signing in", "return sent", "arrived",
	}[k]
}

// Event is something that happened to one minion.
type Event struct {
	Kind   Kind
	Minion string
	JID    string // of a publish or job, if it could be read
	Err    error  // why, if something failed
}

// Count returns how often something has happened, over all minions.
func (f *Fleet) Count(kind Kind) int { return int(f.counts[kind].Load()) }

// Subscribers returns how many minions have a subscription open. A master may
// take a moment longer to act on one.
func (f *Fleet) Subscribers() int { return int(f.subscribers.Load()) }

// String lists the counts that are not zero.
func (f *Fleet) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d minions, %d subscribed", len(f.minions), f.Subscribers())
	for kind := range kinds {
		if n := f.Count(kind); n > 0 {
			fmt.Fprintf(&b, ", %s: %d", kind, n)
		}
	}
	return b.String()
}

func (m *Minion) report(kind Kind, jid string, err error) {
	// Whoever waits for a count must find the events behind it observed.
	if observe := m.fleet.config.Observe; observe != nil {
		observe(Event{Kind: kind, Minion: m.id, JID: jid, Err: err})
	}
	m.fleet.counts[kind].Add(1)
}
