package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/journal"
)

// story writes a ledger of one minion. Its times are seconds.
type story struct {
	*ledger
	setup
	web *account
}

func at(seconds float64) time.Time {
	return time.Unix(1e9, 0).Add(time.Duration(seconds * float64(time.Second)))
}

func (s *story) publish(master string, second float64) string {
	jid := fmt.Sprint(master, second)
	s.published(&job{jid: jid, master: master, targets: []string{"web"}, asked: at(second)})
	return jid
}

// run publishes a job that runs but is not returned.
func (s *story) run(master string, second float64) string {
	jid := s.publish(master, second)
	s.web.runs = append(s.web.runs, run{jid, at(second + 0.1)})
	return jid
}

// giveUp runs a job at 1, whose return is sent at those times and given up at 10.
func (s *story) giveUp(tries ...float64) {
	jid := s.run("a", 1)
	for _, second := range tries {
		s.web.sent[jid] = append(s.web.sent[jid], at(second))
	}
	s.web.gaveUp[jid] = at(10)
}

func (s *story) good(master string, second float64) string {
	jid := s.run(master, second)
	s.web.returned[jid] = true
	return jid
}

func (s *story) trouble(c cause, subject string, from, to float64) {
	s.troubles = append(s.troubles, &trouble{c, []string{subject}, span{at(from), at(to)}})
}

func (s *story) subscribed(from, to float64) {
	s.web.spans = append(s.web.spans, span{at(from), at(to)})
}

func (s *story) event(kind journal.Type, second float64) {
	s.events = append(s.events, journal.Entry{Type: kind, ID: "web", Time: at(second)})
}

func (s *story) missLater() {
	s.transport = config.TCP
	s.trouble(failover, "a", 1, 1)
	s.good("b", 3)
	s.publish("b", 5)
	s.good("b", 7)
}

func (s *story) missReplay() {
	s.subscribed(0, 10)
	s.event(arrived, 2.1)
	s.trouble(saltweirGone, "", 10, 11)
	s.publish("a", 11.5)
	s.subscribed(12, 20)
	s.good("a", 13)
}

const arrived, lost = journal.MinionNew, journal.MinionLost

func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		name      string
		tell      func(s *story)
		violation string
		excuse    *exception
	}{
		{name: "all is well", tell: func(s *story) { s.good("a", 1); s.good("b", 2) }},
		{name: "a stray reply", violation: "not its own", tell: func(s *story) { s.web.strays = []string{"x"} }},
		{name: "a refused serial", violation: "a publish twice", tell: func(s *story) { s.web.refused = []string{"x"} }},
		{name: "a job runs twice", violation: "twice", tell: func(s *story) {
			s.web.runs = append(s.web.runs, run{s.good("a", 1), at(2)})
			s.web.runs = append(s.web.runs, s.web.runs[0])
		}},
		{name: "one master's jobs out of order", violation: "after job 1", tell: func(s *story) {
			s.good("a", 1)
			s.good("a", 2)
			s.web.runs[0], s.web.runs[1] = s.web.runs[1], s.web.runs[0]
		}},
		{name: "two masters have no order", tell: func(s *story) {
			s.good("a", 1)
			s.good("b", 2)
			s.web.runs[0], s.web.runs[1] = s.web.runs[1], s.web.runs[0]
		}},

		{name: "a job is missed", violation: "never got", tell: func(s *story) { s.publish("a", 1); s.good("a", 2) }},
		{name: "the last job is missed", violation: "never got", tell: func(s *story) { s.publish("a", 1) }},
		{name: "the last job meets a move", excuse: overtaken, tell: func(s *story) { s.publish("a", 1); s.trouble(plannedMove, "a", 1.1, 1.1) }},
		{name: "a job of a lost master", excuse: masterLost, tell: func(s *story) {
			s.publish("a", 1)
			s.trouble(failover, "a", 1.5, 1.5)
			s.good("b", 2)
		}},
		{name: "the new master's first job", violation: "never got", tell: func(s *story) {
			s.trouble(masterGone, "a", 1, 5)
			s.trouble(failover, "a", 1, 1)
			s.publish("b", 1.1)
			s.good("b", 2)
		}},
		{name: "a job of a stall in which its master is unlisted", excuse: masterLost, tell: func(s *story) {
			s.trouble(masterMute, "a", 0, 1.5)
			s.trouble(masterUnlisted, "a", 1.2, 1.3)
			s.publish("a", 1)
			s.good("a", 2)
		}},
		{name: "a job of a master that is unlisted and answers", violation: "never got", tell: func(s *story) {
			s.trouble(masterUnlisted, "a", 0, 1.5)
			s.publish("a", 1)
			s.good("a", 2)
		}},
		{name: "a job of a stall with no failover", violation: "never got", tell: func(s *story) {
			s.trouble(masterMute, "a", 0, 1.5)
			s.publish("a", 1)
			s.good("a", 2)
		}},
		{name: "a job missed before the failover", violation: "never got", tell: func(s *story) {
			s.publish("a", 1)
			s.good("a", 2)
			s.trouble(failover, "a", 3, 3)
		}},
		{name: "a return in a failover", violation: "no master got", tell: func(s *story) {
			s.web.gaveUp[s.run("a", 1)] = at(20)
			s.trouble(masterGone, "a", 1, 5)
			s.trouble(failover, "a", 1.5, 1.5)
		}},
		{name: "a return in saltweir's restart", violation: "no master got", tell: func(s *story) {
			s.giveUp(1.5, 6)
			s.trouble(saltweirGone, "", 1, 2)
		}},
		{name: "a return of a stopped minion", excuse: minionAway, tell: func(s *story) {
			s.web.gaveUp[s.run("a", 1)] = at(1.6)
			s.trouble(minionGone, "web", 1.5, 2)
		}},
		{name: "a return given up before its minion stopped", violation: "no master got", tell: func(s *story) {
			s.web.gaveUp[s.run("a", 1)] = at(10)
			s.trouble(minionGone, "web", 11, 12)
		}},
		{name: "a return that saltweir had when its minion stopped", violation: "saltweir received", tell: func(s *story) {
			s.giveUp(2)
			s.trouble(minionGone, "web", 9.9, 12)
		}},
		{name: "a return while no master is up", violation: "saltweir received", tell: func(s *story) {
			s.giveUp(2)
			s.trouble(masterGone, "b", 0, 10)
			s.trouble(masterMute, "a", 1.5, 30)
		}},
		{name: "each try meets a failover", violation: "saltweir received", tell: func(s *story) {
			s.giveUp(2, 3, 4)
			for _, second := range []float64{2.1, 3.1, 4.1} {
				s.trouble(failover, "a", second, second)
			}
		}},
		{name: "its master never comes back", excuse: readerGone, tell: func(s *story) { s.giveUp(2); s.trouble(masterRenumbered, "a", 3, 3) }},
		{name: "each try meets saltweir's end", excuse: neverReceived, tell: func(s *story) { s.giveUp(2); s.trouble(saltweirGone, "", 2.1, 3) }},
		{name: "saltweir is frozen until its end", excuse: neverReceived, tell: func(s *story) {
			s.giveUp(9)
			s.trouble(newsDelayed, "", 8, 11)
			s.trouble(saltweirGone, "", 11.1, 12)
		}},
		{name: "it is frozen, and no try is written", excuse: neverReceived, tell: func(s *story) { s.giveUp(); s.trouble(newsDelayed, "", 8, 11) }},
		{name: "it is frozen, but one is", violation: "saltweir received", tell: func(s *story) { s.giveUp(9); s.trouble(newsDelayed, "", 8, 11) }},
		{name: "it thaws in time to read", violation: "saltweir received", tell: func(s *story) {
			s.giveUp(9)
			s.trouble(newsDelayed, "", 8, 11)
			s.trouble(saltweirGone, "", 13, 14)
		}},
		{name: "one try came before it", violation: "saltweir received", tell: func(s *story) { s.giveUp(2, 6); s.trouble(saltweirGone, "", 6.1, 7) }},
		{name: "and could not be written down", excuse: notStored, tell: func(s *story) {
			s.giveUp(2, 6)
			s.trouble(diskFull, "", 0, 6.5)
			s.trouble(saltweirGone, "", 6.1, 7)
		}},
		{name: "a job in a restart", excuse: saltweirRestart, tell: func(s *story) {
			s.trouble(saltweirGone, "", 0, 1)
			s.publish("a", 0.5)
			s.good("a", 2)
		}},
		{name: "one just after it is replayed", violation: "never got", tell: (*story).missReplay},
		{name: "but not to a minion that signs in first", excuse: notReplayed, tell: func(s *story) {
			s.missReplay()
			s.web.signIns = []span{{at(11.1), at(11.3)}}
		}},
		{name: "nor on tcp", excuse: saltweirRestart, tell: func(s *story) { s.missReplay(); s.transport = config.TCP }},
		{name: "a restart excuses nothing once the minion is back", violation: "never got", tell: func(s *story) {
			s.trouble(saltweirGone, "", 0, 1)
			s.good("a", 1.5)
			s.publish("a", 2)
			s.good("a", 3)
		}},
		{name: "nor long after it", violation: "never got", tell: func(s *story) {
			s.trouble(saltweirGone, "", 0, 1)
			s.publish("a", 30)
			s.good("a", 31)
		}},
		{name: "a tcp minion reconnects", excuse: tcpReconnect, tell: func(s *story) {
			s.transport = config.TCP
			s.trouble(plannedMove, "a", 1, 1)
			s.publish("b", 2)
			s.good("b", 3)
		}},
		{name: "but only once", violation: "never got", tell: (*story).missLater},
		{name: "unless two changes came in a row", excuse: tcpReconnect, tell: func(s *story) {
			s.missLater()
			s.trouble(failover, "c", 0.5, 0.5)
		}},
		{name: "the first of which may have shut the port late", excuse: tcpReconnect, tell: func(s *story) {
			s.missLater()
			s.trouble(failover, "c", -3.5, -3.5)
		}},
		{name: "but not long after", violation: "never got", tell: func(s *story) {
			s.missLater()
			s.trouble(failover, "c", -6, -6)
		}},
		{name: "with an identity it does not", excuse: tcpRenaming, tell: func(s *story) {
			s.transport, s.identity = config.TCP, true
			s.trouble(failover, "a", 1, 1)
			s.publish("b", 1.1)
			s.good("b", 3)
		}},
		{name: "a tcp minion that tried its return", violation: "no master got", tell: func(s *story) {
			s.transport, s.web.real = config.TCP, true
			s.trouble(failover, "a", 1, 1)
			s.web.gaveUp[s.run("a", 1)] = at(20)
		}},
		{name: "a planned move overtakes a job", excuse: overtaken, tell: func(s *story) {
			s.publish("a", 1)
			s.trouble(plannedMove, "a", 1.01, 1.01)
			s.good("b", 2)
		}},

		{name: "a minion comes and goes", tell: func(s *story) { s.subscribed(0, 10); s.event(arrived, 2.1); s.event(lost, 13.1) }},
		{name: "new too soon", violation: "as new", tell: func(s *story) { s.subscribed(0, 10); s.event(arrived, 0.5) }},
		{name: "new while away", violation: "as new", tell: func(s *story) { s.subscribed(0, 10); s.event(arrived, 30) }},
		{name: "lost while subscribed", violation: "as lost", tell: func(s *story) { s.subscribed(0, 10); s.event(arrived, 2.1); s.event(lost, 8) }},
		{name: "lost within the grace", violation: "as lost", tell: func(s *story) { s.subscribed(0, 10); s.event(arrived, 2.1); s.event(lost, 11) }},
		{name: "a real minion is lost", violation: "as lost", tell: func(s *story) { s.web.real = true; s.event(arrived, 2.1); s.event(lost, 11) }},
		{name: "new again after a restart", violation: "changed nothing", tell: func(s *story) {
			s.subscribed(0, 30)
			s.event(arrived, 2.1)
			s.trouble(saltweirGone, "", 5, 6)
			s.event(arrived, 9)
		}},
		{name: "and with a full disk", excuse: stateLost, tell: func(s *story) {
			s.subscribed(0, 30)
			s.event(arrived, 2.1)
			s.trouble(diskFull, "", 1, 5.5)
			s.trouble(saltweirGone, "", 5, 6)
			s.event(arrived, 9)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := &story{ledger: newLedger()}
			s.enrol("web", false)
			s.web = s.minions["web"]
			c.tell(s)
			v := s.judge(s.setup, at(1000))
			if got := strings.Join(v.violations, "\n"); (got == "") != (c.violation == "") || !strings.Contains(got, c.violation) {
				t.Errorf("the violations are %q, want %q", got, c.violation)
			}
			for _, e := range exceptions {
				if used := v.excused[e].times > 0; used != (e == c.excuse) {
					t.Errorf("%q was used %d times", e.name, v.excused[e].times)
				}
			}
		})
	}
}

func TestAReturnUnderWayIsNotJudgedYet(t *testing.T) {
	s := &story{ledger: newLedger()}
	s.enrol("web", false)
	s.web = s.minions["web"]
	s.run("a", 1)
	if v := s.judge(s.setup, at(5)); v.pending != 1 || len(v.violations) > 0 {
		t.Errorf("%d are pending, and the violations are %q", v.pending, v.violations)
	}
}

func TestResourcesMustComeBack(t *testing.T) {
	start := resources{goroutines: 60, descriptors: 40, heap: 3 << 20}
	for last, want := range map[resources]bool{
		{61, 41, 4 << 20, 5000, 0}:  true,
		{66, 46, 3 << 20, 5000, 2}:  true,
		{70, 40, 3 << 20, 5000, 0}:  false,
		{60, 50, 3 << 20, 5000, 0}:  false,
		{60, 40, 20 << 20, 5000, 0}: false,
	} {
		if last.within(start) != want {
			t.Errorf("%v is taken for a leak: %t", last, want)
		}
	}
}

func TestTheManualListsEveryExceptionAndFault(t *testing.T) {
	page, err := os.ReadFile("../../docs/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range exceptions {
		if !strings.Contains(string(page), "| "+e.name+" |") {
			t.Errorf("docs/performance.md lacks %q", e.name)
		}
	}
	for _, k := range kinds {
		if !strings.Contains(string(page), k.name) {
			t.Errorf("docs/performance.md lacks %q; run `make reference`", k.name)
		}
	}
}
