package master

import (
	"fmt"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
)

var start = time.Unix(1000, 0)

func TestWhenWorkersForSignInsCountAsStopped(t *testing.T) {
	for name, test := range map[string]struct {
		// Whether each kind of echo is answered at a second, and how late an ordinary one is.
		signIns, others func(second int) bool
		late            time.Duration
		stopped         bool
	}{
		"all answer":               {signIns: always, others: always},
		"only the others do":       {signIns: never, others: always, stopped: true},
		"none does":                {signIns: never, others: never},
		"the others are slow":      {signIns: never, others: always, late: 10 * time.Second},
		"one comes free at times":  {signIns: never, others: func(s int) bool { return s%10 == 0 }},
		"a sign-in is answered":    {signIns: func(s int) bool { return s%20 == 0 }, others: always},
		"they have been restarted": {signIns: func(s int) bool { return s > 500 }, others: always},
	} {
		var w signInWorkers
		var fault report.Fault
		for second := range 600 {
			now := start.Add(time.Duration(second) * time.Second)
			if w.due(now); test.signIns(second) {
				w.answered()
			}
			if test.others(second) {
				w.othersAnswered(now.Add(-test.late), now)
			}
			if fault, _ = w.judge(30 * time.Second); second == 45 && test.stopped && fault == "" {
				t.Errorf("%s: not noticed in time", name)
			}
		}
		if fault != "" != test.stopped || w.unanswered > 2*maxSignInEchoes {
			t.Errorf("%s: the fault is %q, with %d echoes unanswered", name, fault, w.unanswered)
		}
	}
}

func always(int) bool { return true }

func never(int) bool { return false }

func TestWhenAMasterCountsAsRefusingEveryRequest(t *testing.T) {
	for name, test := range map[string]struct {
		refused, minions, rounds int
		sentBeforeSignIn, fault  bool
	}{
		"a few of an idle fleet":           {refused: 3, minions: 21, rounds: 30},
		"most":                             {refused: 11, minions: 21, rounds: 2, fault: true},
		"many of a large fleet":            {refused: manyStuck, minions: 5000, rounds: 2, fault: true},
		"all, but only once":               {refused: 21, minions: 21, rounds: 1},
		"requests under the last master's": {refused: 21, minions: 21, rounds: 3, sentBeforeSignIn: true},
	} {
		var r refusals
		for range test.rounds {
			for i := range test.refused {
				sent := start.Add(time.Millisecond)
				if r.signedIn(fmt.Sprint(i), start); test.sentBeforeSignIn {
					sent = start
				}
				r.badLoad(fmt.Sprint(i), sent)
				r.badLoad(fmt.Sprint(i), sent)
			}
		}
		judge := func(after time.Duration) string {
			now := start.Add(after)
			fault, _, recent := r.judge(r.stuck(now), test.minions, now)
			return fmt.Sprint(fault != "", recent)
		}
		got := fmt.Sprint(judge(0), ", ", judge(settleTime), ", ", judge(time.Hour))
		if want := fmt.Sprint("false false, ", test.fault, test.fault, ", ", test.fault, false); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
