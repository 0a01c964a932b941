package netio

import (
	"fmt"
	"sync/atomic"

	"github.com/saltweir/saltweir/report"
)

// smallMessage is above a sign-in and an ordinary return.
const smallMessage = 16 << 10

// Budget bounds the bytes that all connections buffer together. It fills in
// steps, so that neither large messages nor one address can lock out sign-ins
// and returns. A nil Budget allows everything.
//
//	who                                        may fill it to
//	an address that holds over an eighth of it 5/8 with large messages, 7/8 with small ones
//	any other                                  7/8 with large messages, all with small ones
type Budget struct {
	limit int64
	used  atomic.Int64
	whole *Budget // of which this is one address's share
}

// NewBudget returns a Budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Share returns the Budget through which one address draws on b.
func (b *Budget) Share() *Budget { return &Budget{limit: b.limit, whole: b} }

// Take charges n bytes on behalf of a message, or a backlog, of size bytes.
func (b *Budget) Take(n, size int) error {
	if b == nil {
		return nil
	}
	eighths, greedyEighths := int64(8), int64(7)
	if size > smallMessage {
		eighths, greedyEighths = 7, 5
	}
	used := b.used.Add(int64(n))
	if b.whole != nil {
		if used > b.limit/8 {
			eighths = greedyEighths
		}
		used = b.whole.used.Add(int64(n))
	}
	if used <= b.limit/8*eighths {
		return nil
	}
	b.Give(n)
	return &report.Violation{Cause: report.CauseBuffered, Detail: fmt.Sprintf(
		"no room for %s: peers together may have %s buffered, and one address less; raise limits.buffered",
		Size(int64(size)), Size(b.limit))}
}

// Charge is Take for bytes that are held already, and so cannot be refused.
func (b *Budget) Charge(n int) {
	for ; b != nil && n != 0; b = b.whole {
		b.used.Add(int64(n))
	}
}

// Give returns n bytes that were charged.
func (b *Budget) Give(n int) { b.Charge(-n) }

// Used returns the bytes charged now.
func (b *Budget) Used() int64 { return b.used.Load() }
