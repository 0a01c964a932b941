package findings

import (
	"testing"

	"github.com/saltweir/saltweir/internal/observe/view"
)

func TestAFindingNamesTheViewThatExplainsIt(t *testing.T) {
	for want, f := range map[view.Address]Finding{
		"#/masters?master=m&pool=p":            {Code: LinkDown, Pool: "p", Master: "m"},
		"#/requests?master=m&outcome=bad_load": {Code: ActiveBadLoad, Pool: "p", Master: "m"},
		"#/minions?pool=p":                     {Code: ManyMinionsLost, Pool: "p"},
		"#/minions?pool=p&state=absent":        Finding{Code: ManyMinionsLost, Pool: "p"}.about([]string{"a", "b"}),
		"#/minion?id=a%26b":                    Finding{Code: IDAtTwoAddresses}.about([]string{"a&b"}),
		"#/?finding=id_at_two_addresses":       Finding{Code: IDAtTwoAddresses}.about([]string{"a", "b"}),
		"#/events?type=auth.pending":           {Code: KeysPending},
		"#/?finding=roster_full":               {Code: RosterFull},
	} {
		if got := f.Explanation(); got != want {
			t.Errorf("%s: got %s, want %s", f.Code, got, want)
		}
	}
}
