package keyshare

import (
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

// patience outlasts Salt's default loop_interval, for which a rotation may be due.
const patience = 75 * time.Second

// State says whether a master holds the keys of its pool's active master and, if not, why.
func (b *Book) State(name string, now time.Time) (state report.SharedKeys, reason string) {
	m := b.masters[name]
	if m == nil || !slices.ContainsFunc(m.pool.members, func(other *master) bool { return other.said != nil }) {
		return report.KeysOff, ""
	}
	active := m.pool.active
	switch {
	case m.pool.unfit != "":
		return report.KeysMissing, m.pool.unfit
	case m.linked && m.said == nil:
		return report.KeysMissing, "it does not have saltweir:share_keys"
	case m.linked && m.generation() == "":
		return report.KeysMissing, engine.Sentence(m.said.Problem)
	case !m.pool.minions || active == nil:
		return report.KeysOff, ""
	case m == active || shares(active, m):
		return report.KeysHeld, ""
	case !m.linked:
		return report.KeysMissing, "its link is down"
	case !active.linked:
		return report.KeysMissing, "the active master's link is down"
	case active.generation() == "":
		return report.KeysMissing, "the active master does not share its keys"
	case m.ailing.IsZero():
		return report.KeysJoining, "it has yet to get the active master's keys"
	case now.Sub(m.ailing) < patience:
		return report.KeysJoining, engine.Sentence(m.said.Problem)
	default:
		return report.KeysMissing, engine.Sentence(m.said.Problem)
	}
}
