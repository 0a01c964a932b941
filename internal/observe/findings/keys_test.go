package findings

import (
	"strings"
	"testing"

	"github.com/saltweir/saltweir/report"
)

func TestTheVerdictSaysWhichKindOfFailoverToExpect(t *testing.T) {
	const paced = "a failover makes every minion auth again"
	for state, want := range map[report.SharedKeys]struct{ soon, later, codes string }{
		report.KeysOff:     {"not fully checked", "not fully checked", "safe"},
		report.KeysHeld:    {"a failover needs no new auth", "a failover needs no new auth", "safe"},
		report.KeysJoining: {paced, paced, "safe"},
		report.KeysMissing: {paced, paced + ": it is in a cluster", "safe keys_not_shared"},
	} {
		s := newLinkScene()
		s.b.SharedKeys, s.b.SharedKeysReason = state, "it is in a cluster"
		s.after(t, 2)
		soon := s.Evidence(s.Status).Verdict().Summary
		codes := s.after(t, 60)
		later := s.Evidence(s.Status).Verdict().Summary
		if !strings.HasSuffix(soon, want.soon) || !strings.HasSuffix(later, want.later) || strings.Count(later, paced) > 1 || codes != want.codes {
			t.Errorf("%s: got %q, then %q with %q", state, soon, later, codes)
		}
	}
}

func TestALinkThatIsDownCoversKeysThatAreNotShared(t *testing.T) {
	s := newLinkScene()
	s.cut("a")
	s.a.Link, s.b.SharedKeys = report.LinkDown, report.KeysMissing
	if got := s.after(t, 60); got != "at_risk link_down" {
		t.Errorf("got %q", got)
	}
}
