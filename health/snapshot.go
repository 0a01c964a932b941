package health

import (
	"errors"
	"time"

	"github.com/saltweir/saltweir/report"
)

// Snapshot is what a Monitor has learnt, for one in another process to go on
// from. Its names are kept from release to release. An Age is how long before Taken something happened.
type Snapshot struct {
	Taken  time.Time `msgpack:"taken"`
	Uptime Age       `msgpack:"uptime"`

	State  report.State `msgpack:"state"`
	Reason string       `msgpack:"reason"`
	Fault  report.Fault `msgpack:"fault,omitempty"`

	Request    PortSnapshot   `msgpack:"request"`
	Publish    PortSnapshot   `msgpack:"publish"`
	LastReply  Age            `msgpack:"last_reply"`
	Echoes     []EchoSnapshot `msgpack:"echoes,omitempty"`
	LastAnswer Age            `msgpack:"last_answer,omitempty"`
	Degraded   bool           `msgpack:"degraded,omitempty"`

	LastFault string `msgpack:"last_fault,omitempty"`
	FaultTime Age    `msgpack:"fault_time,omitempty"`
	Good      int    `msgpack:"good,omitempty"`
	Falls     []Age  `msgpack:"falls,omitempty"`
}

// Age is a time in a Snapshot, which no change of the clock can move. It is 0 for never.
type Age time.Duration

// PortSnapshot is the part of a Snapshot that is of one port.
type PortSnapshot struct {
	// Connected says that the next Dial of the port returns this same connection. The caller clears it if that is not so.
	Connected     bool   `msgpack:"connected,omitempty"`
	Pongs         bool   `msgpack:"pongs,omitempty"`
	Since         Age    `msgpack:"since,omitempty"`
	Heard         Age    `msgpack:"heard,omitempty"`
	Expected      Age    `msgpack:"expected"`
	Error         string `msgpack:"error,omitempty"`
	Misconfigured bool   `msgpack:"misconfigured,omitempty"`
}

// EchoSnapshot is a recent echo.
type EchoSnapshot struct {
	Sent     Age  `msgpack:"sent"`
	Answered bool `msgpack:"answered,omitempty"`
}

// explained is an error of which only explain's words are left.
type explained struct {
	words string
	cause error
}

func (e explained) Error() string { return e.words }
func (e explained) Unwrap() error { return e.cause }

// Snapshot returns what m has learnt. Unless their replies can still come over
// the Probe of the request port, echoes that no later one has passed are excused.
func (m *Monitor) Snapshot(echoesSurvive bool) Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	now, mc := time.Now(), m.machine
	age := func(t time.Time) Age {
		if t.IsZero() {
			return 0
		}
		return Age(max(now.Sub(t), 1))
	}
	of := func(p *port) PortSnapshot {
		s := PortSnapshot{Connected: p.connected, Pongs: p.pongs, Since: age(p.since), Heard: age(p.heard), Expected: age(p.expected)}
		if p.err != nil {
			_, s.Misconfigured = errors.AsType[*report.Violation](p.err)
			s.Error = explain(p.err)
		}
		return s
	}
	s := Snapshot{
		Taken: now, Uptime: age(m.start), State: mc.verdict.State, Reason: mc.verdict.Reason, Fault: mc.verdict.Fault,
		Request: of(&mc.request), Publish: of(&mc.publish), LastReply: age(later(mc.lastReply, m.sentAt(uint64(m.replied.Load())))),
		LastAnswer: age(mc.echoes.lastAnswer), Degraded: mc.echoes.degraded, LastFault: mc.fault, FaultTime: age(mc.faultTime), Good: mc.good,
	}
	for _, e := range mc.echoes.recent {
		s.Echoes = append(s.Echoes, EchoSnapshot{age(e.sent), e.answered || !echoesSurvive && !mc.echoes.lastAnswer.After(e.sent)})
	}
	for _, t := range mc.falls {
		s.Falls = append(s.Falls, age(t))
	}
	return s
}

// Restore has a Monitor that has not yet Run go on from s. The time between counts against no master.
func (m *Monitor) Restore(s Snapshot) {
	taken := time.Now().Add(-max(time.Since(s.Taken), 0))
	at := func(a Age) time.Time {
		if a == 0 {
			return time.Time{}
		}
		return taken.Add(-time.Duration(a))
	}
	live := s.State.Live()
	of := func(name report.Port, s PortSnapshot) port {
		p := port{name: name, connected: s.Connected, pongs: s.Pongs, since: at(s.Since), heard: at(s.Heard), expected: at(s.Expected)}
		if s.Misconfigured {
			p.err = explained{s.Error, &report.Violation{Detail: s.Error}}
		} else if s.Error != "" {
			p.err = explained{words: s.Error}
		}
		if !p.connected && !p.pongs && live {
			p.expected = taken // as when it closes
		}
		return p
	}
	mc := &machine{
		config: m.config, request: of(report.RequestPort, s.Request), publish: of(report.PublishPort, s.Publish), lastReply: at(s.LastReply),
		echoes:  echoes{lastAnswer: at(s.LastAnswer), degraded: s.Degraded},
		verdict: Verdict{State: s.State, Reason: s.Reason, Fault: s.Fault}, fault: s.LastFault, faultTime: at(s.FaultTime), good: s.Good,
	}
	for _, e := range s.Echoes {
		mc.echoes.recent = append(mc.echoes.recent, echo{at(e.Sent), e.Answered})
	}
	for _, a := range s.Falls {
		mc.falls = append(mc.falls, at(a))
	}
	m.machine, m.start, m.restored = mc, at(max(s.Uptime, 1)), taken
}
