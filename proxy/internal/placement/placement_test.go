package placement

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

var now = time.Unix(1000, 0)

// parse reads "a:up b:down,draining,cold". A master has been live for a minute, unless it is new or old.
func parse(masters string) (candidates []Candidate) {
	for i, field := range strings.Fields(masters) {
		name, rest, _ := strings.Cut(field, ":")
		flags := strings.Split(rest, ",")
		c := Candidate{Master: name, Entry: i, State: report.State(flags[0]), Linked: slices.Contains(flags, "linked"), SharesKeys: slices.Contains(flags, "keys")}
		age := time.Minute
		for _, flag := range flags {
			c.Fitness += map[string]report.Fitness{"fit": report.Fit, "unfit": report.Unfit, "wrongkey": report.WrongKey}[flag]
			c.Mirror += map[string]report.Mirror{"current": report.MirrorCurrent, "was": report.MirrorWasCurrent, "catching": report.MirrorCatchingUp, "cold": report.MirrorCold}[flag]
			age = cmp.Or(map[string]time.Duration{"new": time.Second, "old": time.Hour}[flag], age)
		}
		if c.LiveSince, c.Draining = now.Add(-age), slices.Contains(flags, "draining"); c.Draining {
			c.Unlisted = c.LiveSince
		}
		candidates = append(candidates, c)
	}
	return candidates
}

func TestPlan(t *testing.T) {
	for _, test := range []struct {
		name, policy        string
		failback            time.Duration
		remembered, serving string
		masters, want       string
		patient             bool
	}{
		{name: "the first healthy one at first", masters: "a:down b:up c:up", want: "b"},
		{name: "a preferred master's verdict is awaited", masters: "a:unknown b:up"},
		{name: "and so is its lookup", masters: ":unknown b:up"},
		{name: "but not a lesser one's", masters: "a:up b:unknown", want: "a"},
		{name: "the master of the last run is kept", remembered: "b", masters: "a:unknown b:up", want: "b"},
		{name: "and awaited", remembered: "b", masters: "a:up b:unknown"},
		{name: "unless it is gone", remembered: "z", masters: "a:up b:unknown", want: "a"},
		{name: "a failover awaits nobody", serving: "a", masters: "a:down b:unknown c:up", want: "c"},
		{name: "no failback by default", serving: "b", masters: "a:up b:degraded", want: "b"},
		{name: "failback when due", serving: "b", failback: time.Minute, masters: "a:up b:up", want: "a", patient: true},
		{name: "not before", serving: "b", failback: time.Hour, masters: "a:up b:up", want: "b"},
		{name: "nor to a degraded master", serving: "b", failback: 1, masters: "a:degraded b:up", want: "b"},
		{name: "nor to an unfit one", serving: "b", failback: 1, masters: "a:up,unfit b:up", want: "b"},
		{name: "a ready standby first", serving: "a", masters: "a:down b:up,unfit c:up d:up,fit", want: "d"},
		{name: "and one that shares the keys", serving: "a", masters: "a:down b:up,fit c:up,keys", want: "c"},
		{name: "unless it is unfit", serving: "a", masters: "a:down b:up,unfit,keys c:up", want: "c"},
		{name: "shared keys alone move nobody", serving: "a", masters: "a:degraded b:up,keys", want: "a"},
		{name: "an unfit one beats none", serving: "a", masters: "a:down b:up,wrongkey c:up,unfit", want: "c"},
		{name: "another key never", serving: "a", masters: "a:down b:up,wrongkey"},
		{name: "a master whose key minions refuse is left", serving: "a", masters: "a:up,wrongkey b:up,unfit", want: "b"},
		{name: "but not for another such", serving: "a", masters: "a:up,wrongkey b:up,wrongkey c:down", want: "a"},
		{name: "nor by its own lane", policy: config.Lane, serving: "a", masters: "a:up,wrongkey b:up,fit", want: "a"},
		{name: "a master that left DNS is drained", serving: "a", masters: "a:up,draining b:up", want: "b", patient: true},
		{name: "unless it is the last", serving: "a", masters: "a:up,draining b:down", want: "a"},
		{name: "a lane borrows", policy: config.Lane, serving: "a", masters: "a:down b:up", want: "b"},
		{name: "and returns at once", policy: config.Lane, serving: "b", masters: "a:degraded,unfit b:up,fit", want: "a"},
		{name: "spread awaits all at first", policy: config.Spread, masters: "a:up b:unknown"},
		{name: "and uses the live", policy: config.Spread, masters: "c:up b:down a:degraded d:up,draining", want: "a c", patient: true},

		{name: "a standby that has caught up first", serving: "a", masters: "a:down b:up,cold,fit c:up,catching,fit d:up e:up,current", want: "e"},
		{name: "then one that is catching up", serving: "a", masters: "a:down b:up,cold c:up,catching", want: "c"},
		{name: "a cold one beats an unfit one", serving: "a", masters: "a:down b:up,unfit,current c:up,cold", want: "c"},
		{name: "and beats none", serving: "a", masters: "a:down b:up,cold,linked,new", want: "b"},
		{name: "a master that serves is not left for being cold", serving: "a", masters: "a:up,cold b:up,current", want: "a"},
		{name: "no failback to a cold master", serving: "b", failback: 1, masters: "a:up,cold,old b:up", want: "b"},
		{name: "nor to one that only was current", serving: "b", failback: 1, masters: "a:up,was,old b:up", want: "b"},
		{name: "which is as good in a failover", serving: "a", masters: "a:down b:up c:up,was d:up,current", want: "c"},
		{name: "nor to one that is catching up", serving: "b", failback: 1, masters: "a:up,catching,old b:up", want: "b"},
		{name: "nor before its engine is heard", serving: "b", failback: 1, masters: "a:up,linked,new b:up", want: "b"},
		{name: "but once it has caught up", serving: "b", failback: 1, masters: "a:up,linked,new,current b:up", want: "a", patient: true},
		{name: "a move by DNS awaits the mirror", serving: "a", masters: "a:up,draining b:up,catching,old", want: "a"},
		{name: "and a new master's engine", serving: "a", masters: "a:up,draining,old b:up,linked,new,cold", want: "a"},
		{name: "but not for ever", serving: "a", masters: "a:up,draining,old b:up,catching,old", want: "b", patient: true},
		{name: "nor a master that is not copying", serving: "a", masters: "a:up,draining b:up,linked,cold", want: "b", patient: true},
		{name: "a lane's return awaits no mirror", policy: config.Lane, serving: "b", masters: "a:up,catching b:up,current", want: "a"},
		{name: "spread awaits a new master", policy: config.Spread, serving: "a", masters: "a:up,catching,draining b:up,catching", want: "a", patient: true},
		{name: "but not for ever", policy: config.Spread, serving: "a", masters: "a:up b:up,catching,old", want: "a b", patient: true},
		{name: "nor when no other serves", policy: config.Spread, serving: "a", masters: "a:down b:up,catching", want: "b", patient: true},
	} {
		pool := config.DefaultPool()
		if pool.FailbackAfter = test.failback; test.policy != "" {
			pool.Policy = test.policy
		}
		p := New(pool, test.remembered)
		p.Commit(strings.Fields(test.serving))
		plan := p.Plan(parse(test.masters), now)
		if got := strings.Join(plan.Masters, " "); got != test.want || (plan.Patience > 0) != test.patient {
			t.Errorf("%s: got %+v, want %q", test.name, plan, test.want)
		}
	}
}

func TestPickFollowsWeightsAndMovesOnlyTheLost(t *testing.T) {
	const minions = 60_000
	var seats []Seat
	for weight := 1; weight <= 3; weight++ {
		seats = append(seats, NewSeat(fmt.Sprintf("192.0.2.%d:4506", weight), float64(weight)))
	}
	counts := make([]float64, len(seats))
	for i := range minions {
		key := Key(fmt.Sprintf("10.0.%d.%d", i/250, i%250))
		seat := Pick(seats, key)
		counts[seat]++
		if seat != 0 && Pick(slices.Clone(seats[1:]), key) != seat-1 {
			t.Fatalf("minion %d moved when another's master was lost", i)
		}
	}
	for i, count := range counts {
		if want := minions * float64(i+1) / 6; math.Abs(count-want) > want/25 {
			t.Errorf("weight %d got %v minions, want about %v", i+1, count, want)
		}
	}
}
