package shared

import (
	"testing"
	"time"
)

func TestWhetherAMinionHasStayed(t *testing.T) {
	now := time.Now()
	long := now.Add(-time.Hour)
	for name, test := range map[string]struct {
		absentee
		asking, known, stayed bool
	}{
		"no sign-in":             {absentee{subscribed: now}, true, true, true},
		"only a sign-in so far":  {absentee{signedIn: true, subscribed: now}, false, false, false},
		"only a sign-in at all":  {absentee{signedIn: true, subscribed: long}, false, true, false},
		"a pillar may follow":    {absentee{signedIn: true, subscribed: long, worked: now}, false, false, true},
		"a pillar may be slow":   {absentee{signedIn: true, subscribed: long, worked: long}, true, false, false},
		"no pillar has followed": {absentee{signedIn: true, subscribed: long, worked: long}, false, true, true},
		"a pillar has":           {absentee{signedIn: true, subscribed: long, worked: long, started: true}, false, true, false},
	} {
		if known, stayed := test.decide(test.asking, now); known != test.known || stayed != test.stayed {
			t.Errorf("%s: known %v, stayed %v", name, known, stayed)
		}
	}
}
