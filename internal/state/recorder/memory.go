package recorder

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/state/store"
	"github.com/saltweir/saltweir/report"
)

// memory keeps what the proxy is to be told at its next start.
type memory struct {
	mu      sync.Mutex // guards the rest
	known   report.Memory
	notDown []string // masters whose record in store.Down is to be deleted
	unsaved bool
}

// newMemory leaves out the pools and names that the config no longer has.
func newMemory(pools []config.Pool, stored store.Contents) *memory {
	serving := maps.Collect(store.Records[string](stored, store.Serving))
	addresses := maps.Collect(store.Records[[]netip.AddrPort](stored, store.Addresses))
	standing := maps.Collect(store.Records[orders](stored, store.Orders))
	m := &memory{known: report.Memory{
		Serving: map[string]string{}, Addresses: map[string][]netip.AddrPort{}, Orders: map[string]report.Orders{},
		DownSince: map[string]time.Time{},
	}}
	for master, since := range store.Records[time.Time](stored, store.Down) {
		if slices.ContainsFunc(pools, func(pool config.Pool) bool { return mayList(pool, master, addresses) }) {
			m.known.DownSince[master] = since
		} else {
			m.notDown, m.unsaved = append(m.notDown, master), true
		}
	}
	// Records of what has gone are emptied, or they would apply again if it came back.
	for pool := range standing {
		m.known.Orders[pool], m.unsaved = report.Orders{}, true
	}
	for _, pool := range pools {
		if master, ok := serving[pool.Name]; ok {
			m.known.Serving[pool.Name] = master
		}
		for _, master := range pool.Masters {
			if known, ok := addresses[master.Host]; ok {
				m.known.Addresses[master.Host] = known
			}
		}
		if o, ok := standing[pool.Name]; ok {
			gone := func(master string) bool { return !mayList(pool, master, addresses) }
			if o.Drained = slices.DeleteFunc(o.Drained, gone); gone(o.Switched) {
				o.Switched = ""
			}
			m.known.Orders[pool.Name] = report.Orders(o)
		}
	}
	return m
}

// orders is report.Orders as it is stored.
type orders struct {
	Drained  []string `json:"drained"`
	Switched string   `json:"switched"`
}

// mayList reports whether a pool's config lists a master, by the last known
// addresses of its names. A name that has none may stand for any master.
func mayList(pool config.Pool, master string, addresses map[string][]netip.AddrPort) bool {
	return slices.ContainsFunc(pool.Masters, func(m config.Master) bool {
		known := addresses[m.Host]
		if ip, err := netip.ParseAddr(m.Host); err == nil {
			known = []netip.AddrPort{netip.AddrPortFrom(ip.Unmap(), 0)}
		}
		return len(known) == 0 || slices.ContainsFunc(known, func(a netip.AddrPort) bool {
			return netip.AddrPortFrom(a.Addr(), cmp.Or(a.Port(), m.RetPort)).String() == master
		})
	})
}

func (m *memory) report(event report.Event) {
	switch e := event.(type) {
	case *report.Serving:
		if e.Master != "" && e.Master != "*" {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.known.Serving[e.Pool], m.unsaved = e.Master, true
		}
	case *report.Health:
		m.mu.Lock()
		defer m.mu.Unlock()
		if _, wasDown := m.known.DownSince[e.Master]; wasDown && e.State.Live() {
			delete(m.known.DownSince, e.Master)
			m.notDown, m.unsaved = append(m.notDown, e.Master), true
		} else if !wasDown && e.State == report.Down {
			m.known.DownSince[e.Master], m.unsaved = e.Time, true
		}
	case *report.Maintenance:
		m.mu.Lock()
		defer m.mu.Unlock()
		m.known.Orders[e.Pool], m.unsaved = e.Orders, true
	case *report.Lookup:
		m.mu.Lock()
		defer m.mu.Unlock()
		if e.Error == "" && len(e.Addresses) > 0 && !slices.Equal(e.Addresses, m.known.Addresses[e.Name]) {
			m.known.Addresses[e.Name], m.unsaved = e.Addresses, true
		}
	}
}

func (m *memory) snapshot() report.Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	return report.Memory{
		Serving: maps.Clone(m.known.Serving), Addresses: maps.Clone(m.known.Addresses), Orders: maps.Clone(m.known.Orders),
		DownSince: maps.Clone(m.known.DownSince),
	}
}

func (m *memory) save(b *store.Batch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.unsaved && !b.Whole {
		return
	}
	for _, master := range m.notDown {
		b.Delete(store.Down, master)
	}
	m.notDown, m.unsaved = nil, false
	for master, since := range m.known.DownSince {
		b.Put(store.Down, master, since)
	}
	for pool, master := range m.known.Serving {
		b.Put(store.Serving, pool, master)
	}
	for name, addresses := range m.known.Addresses {
		b.Put(store.Addresses, name, addresses)
	}
	for pool, o := range m.known.Orders {
		b.Put(store.Orders, pool, orders(o))
	}
}
