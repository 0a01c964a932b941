package main

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestTheSeedAndTheRigDecideTheSchedule(t *testing.T) {
	schedule := func(seed uint64, rig int) []episode { return setup{seed: seed, number: rig, faults: 50}.schedule() }
	same := func(seed uint64, rig int) bool { return reflect.DeepEqual(schedule(7, 1), schedule(seed, rig)) }
	if !same(7, 1) || same(8, 1) || same(7, 2) {
		t.Errorf("equal for the same seed: %t, another seed: %t, another rig: %t", same(7, 1), same(8, 1), same(7, 2))
	}
}

func TestAScheduleHasEveryKindAndNoLateRestart(t *testing.T) {
	const n = 100
	for seed := range uint64(50) {
		s := setup{seed: seed, number: 1, faults: n, salt: []string{"", "3008.6"}[seed%2]}
		faults := slices.Concat(s.schedule()...)
		if len(faults) != n {
			t.Fatalf("seed %d has %d faults", seed, len(faults))
		}
		for _, k := range allKinds {
			want := s.linked() || !slices.Contains(linkKinds, k)
			if has := slices.ContainsFunc(faults, func(f fault) bool { return f.kind == k }); has != want {
				t.Errorf("seed %d has %q: %t, want %t", seed, k.name, has, want)
			}
		}
		if slices.ContainsFunc(faults[n/2:], func(f fault) bool { return f.kind.restarts }) {
			t.Errorf("seed %d restarts saltweir late, which would hide a leak", seed)
		}
	}
}

// missingFrom names what a run lacks, if it is to stand for a long one.
func missingFrom(o options) (missing []string) {
	setups, _ := o.plan()
	has := map[string]bool{}
	for _, s := range setups {
		for _, f := range slices.Concat(s.schedule()...) {
			has[f.kind.name] = true
			if s.linked() {
				has["real "+f.kind.name] = true
				has["a failover on "+s.transport] = has["a failover on "+s.transport] || f.kind.name == "kill master" && !f.standby
			}
		}
	}
	wanted := []string{"real upgrade saltweir", "a failover on zeromq", "a failover on tcp"}
	for _, k := range allKinds {
		wanted = append(wanted, k.name)
	}
	return slices.DeleteFunc(wanted, func(name string) bool { return has[name] })
}

func TestTheShortSoakHasEveryKindOfFault(t *testing.T) {
	text, err := os.ReadFile("soak.mk")
	if err != nil {
		t.Fatal(err)
	}
	o := options{rigs: 12, salt: "3008.6"}
	_, line, _ := strings.Cut(string(text), "$(MAKE) soak ")
	if _, err := fmt.Sscanf(line, "SEED=%d SIMULATED=%d REAL=%d", &o.seed, &o.simulated, &o.real); err != nil {
		t.Fatal(err)
	}
	if missing := missingFrom(o); len(missing) > 0 {
		for len(missingFrom(o)) > 0 {
			o.seed++
		}
		t.Errorf("soak-short lacks %q; give it the seed %d in soak.mk", missing, o.seed)
	}
}

func TestAPlanSharesAllFaultsOutAndOneRigReplaysAlike(t *testing.T) {
	o := options{seed: 7, simulated: 1000, real: 51, rigs: 12, salt: "3008.6"}
	setups, err := o.plan()
	if err != nil {
		t.Fatal(err)
	}
	total, sorts := 0, map[setup]bool{}
	for _, s := range setups {
		total += s.faults
		sorts[setup{salt: s.salt, transport: s.transport, policy: s.policy, failback: s.failback, identity: s.identity}] = true
		o.only = s.name()
		if alone, err := o.plan(); err != nil || !slices.Equal(alone, []setup{s}) {
			t.Errorf("%s alone is %+v (%v), not %+v", s.name(), alone, err, s)
		}
	}
	if total != 1051 || len(sorts) != 12+2 {
		t.Errorf("%d faults in %d sorts of rig", total, len(sorts))
	}
	o.only = "nobody"
	if _, err := o.plan(); err == nil {
		t.Error("a rig that does not exist was taken")
	}
}
