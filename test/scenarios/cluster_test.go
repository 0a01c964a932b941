//go:build integration

package scenarios

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// newCluster describes three peers of one cluster behind spread, and minions
// that each have an address of their own. A tcp minion ignores that setting, so
// on tcp they all share one peer.
func newCluster(t *testing.T, l *lab.Lab, minions int) *site {
	s := newSite(l, 3, minions)
	shared := filepath.Join(l.Dir, "cluster")
	s.follow(t, "Cluster", "/srv/cluster", shared)
	for i, peer := range s.masters {
		peer.Key = l.NewKey()
		maps.Copy(peer.Settings, readSection(t, "Cluster", "/srv/cluster", shared,
			"192.0.2.11", peer.Addr, "192.0.2.12", s.masters[(i+1)%3].Addr, "192.0.2.13", s.masters[(i+2)%3].Addr).block("masters"))
	}
	accepted := filepath.Join(shared, "pki", "minions")
	if err := os.MkdirAll(accepted, 0o700); err != nil {
		t.Fatal(err)
	}
	for _, minion := range s.minions {
		minion.Settings["source_address"] = l.Address()
		if err := os.WriteFile(filepath.Join(accepted, minion.ID), []byte(minion.Key.Public), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func TestClusterBehindSpreadLosesAPeer(t *testing.T) {
	onRows(t, andWS([]lab.Salt{zeromq3008, tcp3007}), func(t *testing.T, l *lab.Lab) {
		s := newCluster(t, l, 4)
		// The first peer makes the cluster's keys, which the others would race it for.
		s.masters[0].Launch()
		s.masters[0].AwaitListening()
		start(l, s.masters[1:])
		s.masters[0].AwaitReady()
		l.Start(s.proxy)
		s.proxy.AwaitState(report.Up, s.masters...)
		start(l, s.minions)

		placed := func(m *lab.Master) int { return s.proxy.StatusOf(m).Subscribers }
		l.Step("every peer commands every minion", func(*testing.T) {
			s.masters[0].Reach(s.minions...)
			for _, peer := range s.masters {
				peer.Ping(s.minions...)
			}
		})

		l.Step("every minion answers when the fullest peer is lost", func(*testing.T) {
			lost := slices.MaxFunc(s.masters, func(a, b *lab.Master) int { return placed(a) - placed(b) })
			lost.Kill()
			s.proxy.AwaitState(report.Down, lost)
			for _, peer := range s.masters {
				if peer != lost {
					s.catchUp(peer, s.minions...)
					peer.Ping(s.minions...)
				}
			}
		})
	})
}
