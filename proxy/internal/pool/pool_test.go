package pool

import (
	"slices"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/health"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/placement"
	"github.com/saltweir/saltweir/proxy/internal/publish/shared"
	"github.com/saltweir/saltweir/report"
)

func newMember(name string, state report.State, fault report.Fault) *member {
	return &member{Master: &master.Master{Name: name}, state: &master.State{Verdict: health.Verdict{State: state, Fault: fault}}, entry: &entry{}}
}

func TestWhenAPoolCanLeaveAMaster(t *testing.T) {
	const slow, badLoad = report.FaultSlowRequests, report.FaultBadLoad
	leftOther := func(ago time.Duration) func(*Pool) {
		return func(p *Pool) { p.left[slow] = departure{p.members[1].Master, time.Now().Add(-ago)} }
	}
	for name, test := range map[string]struct {
		fault      report.Fault
		other      report.State
		otherFault report.Fault
		change     func(*Pool)
		can        bool
	}{
		"for a sound one":              {fault: slow, other: report.Up, can: true},
		"not for one that is down":     {fault: slow, other: report.Down},
		"or drained":                   {fault: slow, other: report.Up, change: func(p *Pool) { p.orders.Drained = []string{"b"} }},
		"or has another key":           {fault: slow, other: report.Up, change: func(p *Pool) { p.fitness["b"] = report.WrongKey }},
		"or signs nobody in":           {fault: slow, other: report.Degraded, otherFault: report.FaultAuthWorkers},
		"or has the same fault":        {fault: badLoad, other: report.Degraded, otherFault: badLoad},
		"for one whose clock was off":  {fault: slow, other: report.Degraded, otherFault: badLoad, can: true},
		"not twice for one fault":      {fault: slow, other: report.Up, change: leftOther(time.Minute)},
		"unless that was long ago":     {fault: slow, other: report.Up, change: leftOther(sameSymptom), can: true},
		"but again for some other one": {fault: badLoad, other: report.Up, change: leftOther(time.Minute), can: true},
	} {
		p := &Pool{
			members: []*member{newMember("a", report.Up, ""), newMember("b", test.other, test.otherFault)},
			fitness: map[string]report.Fitness{}, left: map[report.Fault]departure{},
		}
		if test.change != nil {
			test.change(p)
		}
		if p.canLeave(p.members[0].Master, test.fault) != test.can {
			t.Errorf("%s: it is not %v", name, test.can)
		}
	}
}

func TestWhichChangesNeedARestart(t *testing.T) {
	old := config.DefaultPool()
	old.Masters = []config.Master{{Host: "salt", RetPort: 4506, PublishPort: 4505}}
	mb := newMember("a", report.Up, "")
	mb.entry.Master = old.Masters[0]
	p := &Pool{settings: old, members: []*member{mb, mb}}

	changed := old
	changed.MaxInFlight, changed.Masters = 3, append(slices.Clone(old.Masters), config.Master{Host: "new"})
	if keys := p.fixedChanges(changed); keys != nil {
		t.Errorf("got %q", keys)
	}
	changed.Policy, changed.Masters[0].PublishPort = config.Spread, 4605
	if keys := p.fixedChanges(changed); !slices.Equal(keys, []string{"pools[default].policy", "pools[default].masters[salt].publish_port"}) {
		t.Errorf("got %q", keys)
	}
}

func TestAPlannedMoveWaitsAMomentForAMasterToShareKeysAgain(t *testing.T) {
	now := time.Now()
	left := newMember("a", report.Up, "")
	left.state.LiveSince = now.Add(-time.Hour)
	p := &Pool{members: []*member{left}, policy: placement.New(config.DefaultPool(), "b"), publisher: &shared.Publisher{}, sharedKeys: true, planned: now}
	plan := placement.Plan{Masters: []string{"a"}}
	if p.quiet(plan, now.Add(time.Second)) || !p.quiet(plan, now.Add(catchUpTime)) {
		t.Errorf("it does not wait for %s", catchUpTime)
	}
	if p.services.Keys = func(_, _ string) bool { return true }; !p.quiet(plan, now) {
		t.Error("it waits for a master that shares the keys")
	}
}
