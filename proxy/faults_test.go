package proxy

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/report"
)

func (r *rig) awaitFault(m *scriptedMaster, state report.State, fault report.Fault) {
	r.Helper()
	r.until(fmt.Sprint(m.name(), " to be ", state, " for ", fault), func() bool {
		s := r.statusOf(m)
		return s.State == state && s.Fault == fault
	})
}

func TestFleetLeavesAMasterThatRefusesEveryRequestButNotTwice(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b, c := r.master(), r.master(), r.master()
	r.pool(a, b, c)
	r.start()
	refuse := func(m *scriptedMaster) {
		for range 2 {
			r.signInAt(m, "web")
			r.exchange(m, encrypted("web", ""), envelope.BadLoad)
		}
	}
	refuse(a)
	r.awaitActive(b)
	r.awaitFault(a, report.Down, report.FaultBadLoad)
	refuse(b)
	r.awaitFault(b, report.Degraded, report.FaultBadLoad)
	r.requester(origin{}).roundTrip(b)
	r.awaitFault(b, report.Up, "")
	want(r, "moves", len(reported[*report.Move](r, nil)), 1)
}

func TestMasterThatSignsNobodyInServesOnlyWhileThereIsNoOther(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.deadMaster()
	r.pool(a, b)
	r.config.Health.WorkerSilence = 5 * time.Second
	a.noSignIns.Store(true)
	r.launch()
	r.awaitFault(a, report.Degraded, report.FaultAuthWorkers)
	r.requester(origin{}).roundTrip(a)
	b.start(retPort, publishPort)
	r.awaitActive(b)
	r.awaitFault(a, report.Down, report.FaultAuthWorkers)
}

func TestBusyWorkersGetLongerThanWedgedOnesAndAreLeftOnlyOnce(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b, c := r.master(), r.master(), r.master()
	r.pool(a, b, c)
	r.config.Health.WorkerSilence, r.config.Health.BusySilence = 4*time.Second, 7*time.Second
	r.start()
	for _, m := range []*scriptedMaster{a, b} {
		r.ask(encrypted("slow", "pillar"))
		m.next()
		m.mute.Store(true)
		r.awaitFault(m, report.Degraded, report.FaultSlowRequests)
		want(r, "who is slow", fmt.Sprint(*r.statusOf(m).SlowMinions), "[slow]")
		r.awaitActive(b)
	}
	time.Sleep(r.config.Health.BusySilence)
	want(r, "the second master is still active", r.statusOf(b).Active, true)
	c.mute.Store(true)
	r.awaitFault(c, report.Down, "")
}

func TestDownSinceOutlastsARestart(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	m, since := r.deadMaster(), time.Now().Add(-time.Hour)
	r.pool(m)
	r.memory.DownSince = map[string]time.Time{m.name(): since}
	r.launch()
	r.awaitDown(m)
	want(r, "since", r.statusOf(m).Since, since)
}

// Salt 3008 hangs for good at a request that comes before its workers listen.
func TestATCPMasterIsSentNothingAsItStarts(t *testing.T) {
	r := newRig(t, config.TCP)
	m := r.deadMaster()
	r.pool(m)
	r.launch()
	r.until("a refusal", func() bool { return strings.Contains(r.statusOf(m).Reason, "request port refuses") })
	opened := time.Now()
	listener, err := net.Listen("tcp", m.name())
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := conn.Read(make([]byte, 1)); err != nil || time.Since(opened) < time.Second {
		t.Errorf("the first byte came %v after the port had opened, with error %v; want a second at least", time.Since(opened), err)
	}
}
