package engine

import "time"

// Observer is told what the engines say. A master is named by the address of
// its request port. Calls for one master come from one goroutine, in order, and
// must return quickly. An Observer may keep what it is given, and must not change it.
type Observer interface {
	// Linked says that a new connection has been greeted. Its polls tell of every key anew.
	Linked(master string, hello Hello, at time.Time)
	Polled(master string, poll Poll, at time.Time)
	// Unlinked says that the connection has ended or that a dial has failed. The error says what to do.
	Unlinked(master string, err error, at time.Time)
	// Removed says that the master is no longer in any pool that has a link.
	Removed(master string)
}
