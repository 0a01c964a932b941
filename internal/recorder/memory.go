package recorder

import (
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/saltweir/saltweir/internal/config"
	"github.com/saltweir/saltweir/internal/report"
	"github.com/saltweir/saltweir/internal/store"
)

// memory keeps what the proxy is to be told at its next start.
type memory struct {
	mu      sync.Mutex // guards the rest
	known   report.Memory
	unsaved bool
}

// newMemory leaves out the pools and names that the config no longer has.
func newMemory(pools []config.Pool, stored store.Contents) *memory {
	serving := maps.Collect(store.Records[string](stored, store.Serving))
	addresses := maps.Collect(store.Records[[]netip.AddrPort](stored, store.Addresses))
	m := &memory{known: report.Memory{Serving: map[string]string{}, Addresses: map[string][]netip.AddrPort{}}}
	for _, pool := range pools {
		if master, ok := serving[pool.Name]; ok {
			m.known.Serving[pool.Name] = master
		}
		for _, master := range pool.Masters {
			if known, ok := addresses[master.Host]; ok {
				m.known.Addresses[master.Host] = known
			}
		}
	}
	return m
}

func (m *memory) report(event report.Event) {
	switch e := event.(type) {
	case *report.Serving:
		if e.Master != "" && e.Master != "*" {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.known.Serving[e.Pool], m.unsaved = e.Master, true
		}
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
	return report.Memory{Serving: maps.Clone(m.known.Serving), Addresses: maps.Clone(m.known.Addresses)}
}

func (m *memory) save(b *store.Batch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.unsaved && !b.Whole {
		return
	}
	m.unsaved = false
	for pool, master := range m.known.Serving {
		b.Put(store.Serving, pool, master)
	}
	for name, addresses := range m.known.Addresses {
		b.Put(store.Addresses, name, addresses)
	}
}
