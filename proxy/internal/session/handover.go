package session

import (
	"maps"
	"slices"

	"github.com/saltweir/saltweir/proxy/internal/handover"
)

// stateNames are those of a handover.
var stateNames = []string{
	Unplaced: "unplaced", Connecting: "connecting", Relayed: "relayed", Broken: "broken", AwaitingKey: "awaiting_key", Stale: "stale", Closed: "closed",
}

// Save writes down what the Sessions have in common.
func (m *Machine) Save() handover.Sessions {
	saved := handover.Sessions{CloseAt: m.closeAt, Elsewhere: m.signIns.inherited}
	for address, a := range m.signIns.byAddress {
		runs := map[string]handover.Run{}
		for id, r := range a.runs {
			runs[id] = handover.Run{Master: r.master, Restarts: r.restarts}
		}
		saved.Arrivals = append(saved.Arrivals, handover.Arrivals{
			Address: address, Run: handover.Run{Master: a.run.master, Restarts: a.run.restarts}, Expected: slices.Collect(maps.Keys(a.expected)),
			Runs: runs, LastSignIn: a.lastSignIn, StaleUntil: a.staleUntil, Held: a.held, Uncountable: a.uncountable,
		})
	}
	return saved
}

// Restore undoes Save, before any Session is restored.
func (m *Machine) Restore(saved handover.Sessions) {
	m.closeAt, m.signIns.inherited, m.review = saved.CloseAt, saved.Elsewhere, true
	for _, s := range saved.Arrivals {
		a := &arrivals{
			run: run{s.Run.Master, s.Run.Restarts}, expected: map[string]struct{}{}, runs: map[string]run{},
			lastSignIn: s.LastSignIn, staleUntil: s.StaleUntil, held: s.Held, uncountable: s.Uncountable,
		}
		for _, id := range s.Expected {
			a.expected[id] = struct{}{}
		}
		for id, r := range s.Runs {
			a.runs[id] = run{r.Master, r.Restarts}
		}
		m.signIns.byAddress[s.Address] = a
	}
}

// SaveSession writes down one Session.
func (m *Machine) SaveSession(s *Session, saved *handover.Relay) {
	saved.State, saved.Closing, saved.Key = stateNames[s.State], s.Closing, s.Key.KeyString()
	saved.Joined, saved.Broke, saved.Falls, saved.Restarts = s.joined, s.broke, s.falls, s.restarts
	if saved.Unconfirmed = slices.Contains(m.unconfirmed[s.ID], s); saved.Unconfirmed {
		saved.AnnounceAt, saved.Backoff = s.announceAt, s.backoff
	}
	if a := m.signIns.byAddress[s.Address]; a != nil {
		saved.Suspect = slices.Contains(a.suspects, s)
	}
}

// RestoreSession is Join for a Session that was saved. The caller sets Address, ID and
// Master, and says whether it still has that master, and its connection to that. If the
// Session is then Connecting, the caller connects it again.
func (m *Machine) RestoreSession(r *handover.Reader, s *Session, saved *handover.Relay, hasMaster, connected bool) {
	state := slices.Index(stateNames, saved.State)
	if state < 0 {
		r.Failf("a relay is in the unknown state %q", saved.State)
	}
	s.State, s.Closing, s.Key = State(max(state, 0)), saved.Closing, r.Key(saved.Key)
	s.joined, s.broke, s.falls, s.restarts = saved.Joined, saved.Broke, saved.Falls, saved.Restarts
	if m.sessions[s] = struct{}{}; saved.Unconfirmed {
		s.announceAt, s.backoff, m.unconfirmed[s.ID] = saved.AnnounceAt, saved.Backoff, append(m.unconfirmed[s.ID], s)
	}
	if a := m.signIns.byAddress[s.Address]; a != nil && saved.Suspect {
		a.suspects = append(a.suspects, s)
	}
	if !hasMaster && (s.State == Connecting || s.State == Relayed || s.State == Broken) {
		s.State = Stale
		m.close([]*Session{s})
	} else if s.State == Relayed && !connected {
		m.Broke(s)
	}
}
