//go:build integration

package scenarios

import (
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

const (
	masterName = "salt.lab.test"
	longTTL    = 300 * time.Second
)

// nameFirstMaster has saltweir know the site's masters only by a name, which
// points to the first.
func (s *site) nameFirstMaster() {
	s.lab.DNS().Set(masterName, longTTL, s.masters[0].Addr)
	s.proxy.Masters = []string{masterName}
	// Unclamped, the TTL outlasts the lab's patience: only a lookup that the
	// master's failure sets off can find a new address in time.
	s.proxy.Settings["dns"] = lab.Settings{"max_ttl": longTTL.String()}
}

func TestMinionsFollowANameThatMovesUnderALongTTL(t *testing.T) {
	onRows(t, andWS(salts), func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 2)
		old, moved := s.masters[0], s.masters[1]
		s.nameFirstMaster()
		s.start()

		l.DNS().Set(masterName, longTTL, moved.Addr)
		old.Kill()

		s.proxy.AwaitActive(moved)
		moved.Ping(s.minions...)
		l.Eventually("the old address to leave the status", func() bool { return s.proxy.StatusOf(old).Address == "" })
		s.checkUndisturbed(t)
	})
}
