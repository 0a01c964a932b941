package findings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

// linkGrace is how long, in a pool with a link, each of these must hold before it is a
// finding. After a start or a restart they hold for a moment, and the mirror mends them.
var linkGrace = map[Code]time.Duration{
	LinkDown: 15 * time.Second, MirrorFailing: 15 * time.Second, StandbyBehind: 30 * time.Second, KeysNotShared: 15 * time.Second,
	StandbyRejects: 5 * time.Second, StandbyNotReady: 15 * time.Second, StandbyUnchecked: 30 * time.Second,
}

// withoutFresh leaves out what is within its linkGrace, and has not been raised before.
func (w *Watcher) withoutFresh(found []Finding, raised map[identity]Finding, link mirror.Survey, now time.Time) []Finding {
	began := map[identity]time.Time{}
	found = slices.DeleteFunc(found, func(f Finding) bool {
		_, linked := link.Pool(f.Pool)
		if _, old := raised[f.identity()]; old || !linked || linkGrace[f.Code] == 0 {
			return false
		}
		began[f.identity()] = cmp.Or(w.began[f.identity()], now)
		return now.Sub(began[f.identity()]) < linkGrace[f.Code]
	})
	w.began = began
	return found
}

// ofLink finds what keeps the masters of a pool from standing in for each other.
func ofLink(pool report.PoolStatus, facts Facts, now time.Time) []Finding {
	link, linked := facts.Link.Pool(pool.Name)
	if !linked {
		return nil
	}
	// One that is down has a finding that says so, and someone is at work on one that is drained.
	unshared := ofSharedKeys(pool)
	pool = mirror.Group(facts.Status, pool)
	watched := slices.DeleteFunc(slices.Clone(link.Masters), func(m mirror.Master) bool { return !isWatched(pool, m.Address) })
	heard := slices.DeleteFunc(slices.Clone(link.Group), func(m mirror.Master) bool { return m.Link != report.LinkUp || !isWatched(pool, m.Address) })
	found := slices.Concat(ofKinds(heard), ofDisputes(link), unshared)
	for _, m := range watched {
		found = append(found, ofMirror(m, heard)...)
	}
	for _, pair := range facts.Drift.Pairs {
		if pair.Pool == pool.Name && pair.Compared && isWatched(pool, pair.Masters[0]) && isWatched(pool, pair.Masters[1]) {
			found = append(found, ofDrift(pair, now.Add(-facts.DriftAfter[pool.Name]))...)
		}
	}
	for i := range found {
		found[i].Pool = pool.Name
	}
	return found
}

func isWatched(pool report.PoolStatus, address string) bool {
	return slices.ContainsFunc(pool.Masters, func(m report.MasterStatus) bool {
		return m.Address == address && m.State.Live() && !m.Drained && (m.Active || !m.Draining)
	})
}

// ofMirror gives the first cause only, since the others follow from it.
func ofMirror(m mirror.Master, heard []mirror.Master) []Finding {
	isHeard := func(address string) bool {
		return slices.ContainsFunc(heard, func(other mirror.Master) bool { return other.Address == address })
	}
	problems := slices.Clone(m.Problems)
	for _, source := range m.Sources {
		if source.Problem != "" && isHeard(source.Address) {
			problems = append(problems, fmt.Sprintf("it cannot copy from %s: %s", source.Address, source.Problem))
		}
	}
	switch {
	case m.Link != report.LinkUp:
		effect := "it is going cold"
		if m.Active {
			effect = "its standbys are going cold"
		}
		return []Finding{{
			Code: LinkDown, Master: m.Address,
			Message: fmt.Sprintf("the link to master %s is down, so %s: %s", m.Address, effect, cmp.Or(m.Error, "it has not answered yet")),
			Remedy:  "Mend that cause; `saltweir doctor` tries the link. Minions are served meanwhile, but a failover would lose keys, mine data and jobs.",
		}}
	case len(problems) > 0:
		return []Finding{{
			Code: MirrorFailing, Master: m.Address, Message: fmt.Sprintf("the mirror is failing on master %s: %s", m.Address, some(problems)),
			Remedy: "Mend that cause; `salt-run saltweir.link` on that master and its log say more. It then catches up by itself.",
		}}
	case m.CaughtUp || len(m.Follows) == 0 || slices.ContainsFunc(m.Follows, func(address string) bool { return !isHeard(address) }):
		return nil
	default:
		lag := "has yet to catch up with"
		if m.BehindSeconds != nil {
			lag = fmt.Sprintf("is %s behind", time.Duration(*m.BehindSeconds)*time.Second)
		}
		return []Finding{{
			Code: StandbyBehind, Master: m.Address, Message: fmt.Sprintf("standby %s %s %s", m.Address, lag, some(m.Follows)),
			Remedy: "A new or rebuilt master needs some minutes. If this stays, look at its load and disk, and at `salt-run saltweir.link` on it.",
		}}
	}
}

func ofKinds(heard []mirror.Master) []Finding {
	if !slices.ContainsFunc(heard, func(m mirror.Master) bool { return !slices.Equal(m.Mirrors, heard[0].Mirrors) }) {
		return nil
	}
	var each []string
	for _, m := range heard {
		each = append(each, fmt.Sprintf("%s mirrors %s", m.Address, cmp.Or(strings.Join(m.Mirrors, ", "), "nothing")))
	}
	return []Finding{{
		Code: MirrorKindsDiffer, Message: "the masters mirror different kinds of state: " + strings.Join(each, "; "),
		Remedy: "Give each the same saltweir:mirror and master_job_cache settings, and restart it. A kind is copied only between masters that both mirror it.",
	}}
}

func ofDisputes(link mirror.Pool) (found []Finding) {
	ids := map[string][]string{}
	for _, d := range link.Disputes {
		ids[d.Cause] = append(ids[d.Cause], d.ID)
	}
	count := func(ids []string) string {
		if link.DisputeCount > len(link.Disputes) {
			return "at least " + plural(len(ids), "minion")
		}
		return plural(len(ids), "minion")
	}
	if ids := ids[engine.Conflict]; len(ids) > 0 {
		found = append(found, Finding{
			Code: KeyConflict, Message: fmt.Sprintf("the masters disagree on the keys of %s, and each keeps its own: %s", count(ids), some(ids)),
			Remedy: "Compare `salt-key -p ID` on each master with that minion's minion.pub. On the master that is right, run `salt-run saltweir.settle ID`.",
		}.about(ids))
	}
	if ids := ids[engine.MassDeletion]; len(ids) > 0 {
		found = append(found, Finding{
			Code: MassDeletion, Message: fmt.Sprintf("one master has deleted the keys of %s at once, and the others keep them: %s", count(ids), some(ids)),
			Remedy: "Read `salt-run saltweir.disputes`. Then run `salt-run saltweir.settle GLOB`: on the master that deleted them to confirm, or on another to restore them.",
		}.about(ids))
	}
	return found
}

// ofDrift names what has differed since before a time.
func ofDrift(pair mirror.Pair, before time.Time) []Finding {
	var names []string
	for _, d := range pair.Differences {
		if !d.Since.After(before) {
			names = append(names, d.String())
		}
	}
	if len(names) == 0 {
		return nil
	}
	count := plural(len(names), "thing")
	if pair.Count > len(pair.Differences) {
		count = "at least " + count
	}
	return []Finding{{
		Code: MastersDrifted, Master: pair.Masters[0], Subject: pair.Masters[1], Since: pair.Differences[0].Since,
		Message: fmt.Sprintf("masters %s and %s differ in %s: %s", pair.Masters[0], pair.Masters[1], count, some(names)),
		Remedy:  "Deploy the same files and settings to both; `saltweir drift` lists every difference. Until then a failover changes what minions get.",
	}}
}

// unheardOf says that a finding of the link may hold although the engines that would show it are not heard.
func unheardOf(f Finding, pool report.PoolStatus, facts Facts) bool {
	link, linked := facts.Link.Pool(pool.Name)
	pool = mirror.Group(facts.Status, pool)
	unheard := func(m mirror.Master) bool { return m.Link != report.LinkUp || !isWatched(pool, m.Address) }
	m, listed := facts.Link.Master(pool.Name, f.Master)
	switch f.Code {
	case LinkDown:
		return listed && !isWatched(pool, f.Master)
	case MirrorFailing:
		return listed && (unheard(m) || !m.Warm && slices.ContainsFunc(link.Group, unheard))
	case StandbyBehind:
		return listed && !m.CaughtUp
	case StandbyRejects, StandbyNotReady:
		return listed && slices.ContainsFunc(facts.Standbys, func(s readiness.Standby) bool {
			return s.Pool == f.Pool && s.Address == f.Master && !s.Exact && s.Unchecked > 0 && s.Accepted == 0
		})
	case MirrorKindsDiffer, KeysNotShared:
		return slices.ContainsFunc(link.Group, unheard)
	case KeyConflict, MassDeletion:
		return linked && !slices.ContainsFunc(link.Masters, func(m mirror.Master) bool { return m.CaughtUp })
	case MastersDrifted:
		return linked && slices.ContainsFunc(facts.Drift.Pairs, func(pair mirror.Pair) bool {
			return pair.Pool == f.Pool && pair.Masters == [2]string{f.Master, f.Subject} &&
				(!pair.Compared || !isWatched(pool, f.Master) || !isWatched(pool, f.Subject))
		})
	default:
		return false
	}
}
