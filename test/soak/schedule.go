package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// fault is one thing that goes wrong, and is then put right.
type fault struct {
	kind *kind
	// standby aims a fault of masters away from the active one. Which master
	// that is shows only when the fault begins.
	standby bool
	pick    int           // chooses among standbys or minions
	after   time.Duration // from the start of its episode
	lasts   time.Duration
}

func (f fault) String() string { return fmt.Sprintf("%s for %v", f.kind.name, f.lasts) }

// episode is up to three faults that may overlap. The fleet must recover from each episode.
type episode []fault

// schedule draws a rig's faults. Kinds are dealt from shuffled decks, so that a short
// run sees many. saltweir's restarts all come in the first two fifths: a
// restart would hide what the rest of the run leaks.
func (s setup) schedule() []episode {
	random, n := rand.New(rand.NewPCG(s.seed, uint64(s.number))), s.faults
	var deck []*kind
	draw := func(mayRestart bool) *kind {
		for {
			if len(deck) == 0 {
				deck = shuffledDeck(random, s.kinds())
			}
			k := deck[0]
			if deck = deck[1:]; mayRestart || !k.restarts {
				return k
			}
		}
	}
	upTo := func(d time.Duration) time.Duration {
		return time.Duration(random.Int64N(int64(d))).Round(10 * time.Millisecond)
	}

	var episodes []episode
	for drawn := 0; drawn < n; {
		var e episode
		for size := 1 + random.IntN(3); len(e) < size && drawn < n; drawn++ {
			f := fault{kind: draw(5*drawn < 2*n), standby: random.IntN(4) == 0, pick: random.IntN(1 << 16), lasts: upTo(longestFault)}
			if len(e) > 0 {
				f.after = e[len(e)-1].after + upTo(1500*time.Millisecond)
			}
			e = append(e, f)
		}
		episodes = append(episodes, e)
	}
	return episodes
}

func (s setup) kinds() []*kind {
	if s.linked() {
		return allKinds
	}
	return kinds
}

// longestFault lets about two in three outlast health.silence, and none a stock minion's patience.
const longestFault = 3500 * time.Millisecond

func shuffledDeck(random *rand.Rand, kinds []*kind) []*kind {
	var deck []*kind
	for _, k := range kinds {
		for range k.weight {
			deck = append(deck, k)
		}
	}
	random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}
