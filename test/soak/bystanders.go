package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// The states of a key.
const (
	pending  = "pending"
	accepted = "accepted"
	rejected = "rejected"
	deleted  = "deleted"
)

// firstBystanders are accepted on every master from the start.
const firstBystanders = 3

// bystander names an id that has a key and no minion.
func bystander(n int) string { return fmt.Sprint("bystander-", n) }

// keyChange is one use of salt-key.
type keyChange struct {
	master   int
	id       string
	from, to string
	after    time.Duration // from the start of its episode
}

// bystanders draws the changes to their keys. A key never returns to a state,
// so a master that shows the last one has heard of every change, and one that
// waits for that makes no conflict.
type bystanders struct {
	random *rand.Rand
	states []string
}

func newBystanders(s setup) *bystanders {
	const stream = 1 << 32 // apart from those of faults and jobs
	return &bystanders{rand.New(rand.NewPCG(s.seed, stream+uint64(s.number))), slices.Repeat([]string{accepted}, firstBystanders)}
}

// next returns an episode's changes: one on each master, and never to the same key.
func (b *bystanders) next() (changes []keyChange) {
	for master := range 2 {
		var known []int
		for n, state := range b.states {
			if state != deleted && (master == 0 || changes[0].id != bystander(n)) {
				known = append(known, n)
			}
		}
		n := len(b.states)
		if len(known) > 0 && b.random.IntN(5) < 3 {
			n = known[b.random.IntN(len(known))]
		} else {
			b.states = append(b.states, pending)
		}
		ways := map[string][]string{
			pending: {accepted, accepted, accepted, rejected}, accepted: {deleted, deleted, rejected}, rejected: {deleted},
		}[b.states[n]]
		change := keyChange{master, bystander(n), b.states[n], ways[b.random.IntN(len(ways))], time.Duration(b.random.IntN(100)) * 10 * time.Millisecond}
		b.states[n], changes = change.to, append(changes, change)
	}
	return changes
}
