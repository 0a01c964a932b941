package main

import (
	"strings"
	"testing"
)

func TestAFailoverNeedsACause(t *testing.T) {
	for _, c := range []struct {
		name     string
		cause    cause
		subject  string
		from, to float64
		needless bool
		starved  int
	}{
		{"its master is killed", masterGone, "a", 19, 22, false, 0},
		{"it was frozen earlier in the episode", masterMute, "a", 12, 14, false, 0},
		{"the machine kept it from answering", masterStarved, "a", 18.5, 19.9, false, 1},
		{"the machine did so a while before", masterStarved, "a", 12, 14, true, 0},
		{"the fleet has recovered from its fault", masterGone, "a", 7, 9, true, 0},
		{"its fault comes later", masterGone, "a", 20.1, 22, true, 0},
		{"another master is killed", masterGone, "b", 19, 22, true, 0},
		{"it is drained", masterDrained, "a", 19, 22, true, 0},
		{"saltweir is frozen", newsDelayed, "", 17, 19.9, true, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, v := &story{ledger: newLedger()}, &verdict{}
			s.trouble(recovered, "", 10, 10)
			s.trouble(c.cause, c.subject, c.from, c.to)
			s.trouble(failover, "a", 20, 20)
			s.checkFailovers(v, at(1000))
			if (len(v.violations) > 0) != c.needless || v.starved != c.starved {
				t.Errorf("the violations are %q, and %d are put down to the machine", v.violations, v.starved)
			}
		})
	}
}

func TestTheSummaryGivesEachCausesShare(t *testing.T) {
	rig := func(excused, expected int) tally {
		return tally{Column: "real-tcp", Rows: []row{{Name: "overtaken", Count: excused, Occasions: 1, Of: expected}}}
	}
	var out strings.Builder
	if err := summarize(&out, []tally{rig(1, 300), rig(9, 100)}); err != nil || !strings.Contains(out.String(), "10 = 2.50% (2)") {
		t.Errorf("the summary is %q, %v", out.String(), err)
	}
}
