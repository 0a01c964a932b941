package placement

import (
	"math"

	"github.com/cespare/xxhash/v2"
)

// Key hashes a minion's id or address. It is the same in every process, so
// that two saltweirs place a minion alike.
func Key(minion string) uint64 { return xxhash.Sum64String(minion) }

// Seat is a serving master's claim on minions.
type Seat struct {
	hash   uint64
	weight float64
}

// NewSeat returns the Seat of a master.
func NewSeat(master string, weight float64) Seat {
	return Seat{hash: xxhash.Sum64String(master), weight: weight}
}

// Pick returns the index of the seat that gets the minion with this key, by
// weighted rendezvous hashing: taking a seat away moves only its own minions.
func Pick(seats []Seat, key uint64) int {
	if len(seats) == 1 {
		return 0
	}
	best, bestScore := 0, 0.0
	for i, seat := range seats {
		uniform := (float64(mix(key^seat.hash)>>12) + 0.5) / (1 << 52)
		if score := seat.weight / -math.Log(uniform); score > bestScore {
			best, bestScore = i, score
		}
	}
	return best
}

// mix spreads every bit of x over the result (the finalizer of SplitMix64).
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
