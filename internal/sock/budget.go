package sock

import (
	"fmt"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/saltweir/saltweir/internal/report"
)

// smallMessage is above a sign-in and an ordinary return.
const smallMessage = 16 << 10

// Budget bounds the bytes that all connections buffer together. Large messages
// may fill only seven eighths of it, so that they cannot lock out sign-ins and
// returns. A nil Budget allows everything.
type Budget struct {
	limit int64
	used  atomic.Int64
}

// NewBudget returns a Budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Take charges n bytes on behalf of a message that has size bytes so far.
func (b *Budget) Take(n, size int) error {
	if b == nil {
		return nil
	}
	limit := b.limit
	if size > smallMessage {
		limit -= limit / 8
	}
	if b.used.Add(int64(n)) <= limit {
		return nil
	}
	b.used.Add(-int64(n))
	return &report.Violation{Cause: report.CauseBuffered, Detail: fmt.Sprintf(
		"no room for a message of %s: peers together may have %s buffered; raise limits.buffered",
		Size(int64(size)), Size(b.limit))}
}

// Give returns n bytes that Take charged.
func (b *Budget) Give(n int) {
	if b != nil && n != 0 {
		b.used.Add(-int64(n))
	}
}

// Used returns the bytes charged now.
func (b *Budget) Used() int64 { return b.used.Load() }

// Size writes a number of bytes for people.
func Size(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// TooLarge is the violation of a message longer than limit.
func TooLarge(limit int64) error {
	return &report.Violation{Cause: report.CauseMessageSize, Detail: fmt.Sprintf(
		"a message is larger than the %s allowed here; for requests, replies and publishes that is limits.message_size", Size(limit))}
}
