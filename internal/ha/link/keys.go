package link

import (
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/ha/link/keyshare"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

// sharedKeys locks a keyshare.Book. Nothing else is done under its lock, so the proxy may take it under its own.
type sharedKeys struct {
	mu   sync.Mutex
	book *keyshare.Book
}

func (k *sharedKeys) with(use func(book *keyshare.Book, now time.Time)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	use(k.book, time.Now())
}

func (k *sharedKeys) order(master string) (order *engine.KeysOrder) {
	k.with(func(book *keyshare.Book, now time.Time) { order = book.Order(master, now) })
	return order
}

func (k *sharedKeys) report(event report.Event) {
	switch e := event.(type) {
	case *report.Request:
		if e.Outcome == report.Accepted {
			k.with(func(book *keyshare.Book, now time.Time) { book.Authed(e.Master, now) })
		}
	case *report.Rekey:
		k.with(func(book *keyshare.Book, _ time.Time) { book.Rekeyed(e.Master) })
	case *report.Publish:
		if e.Outcome != report.NoMinions {
			k.with(func(book *keyshare.Book, now time.Time) { book.Delivered(e.Master, now) })
		}
	}
}

// describe adds to a status which masters hold their pool's keys.
func (k *sharedKeys) describe(status report.Status) {
	k.with(func(book *keyshare.Book, now time.Time) {
		for _, pool := range status.Pools {
			for i, m := range pool.Masters {
				pool.Masters[i].SharedKeys, pool.Masters[i].SharedKeysReason = book.State(m.Address, now)
			}
		}
	})
}

// SharesKeys reports whether minions that hold the keys of master from are served by master to with no new auth.
func (l *Links) SharesKeys(from, to string) (shares bool) {
	l.keys.with(func(book *keyshare.Book, _ time.Time) { shares = book.Shares(from, to) })
	return shares
}
