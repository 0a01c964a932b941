package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/saltweir/saltweir/report"
)

const (
	// A master that went down several times within flapMemory must prove
	// itself twice as long each time, up to 1<<maxFlapShift times Config.Rise.
	flapMemory   = 10 * time.Minute
	maxFlapShift = 5
)

// machine turns signs of life into verdicts. It does no I/O and reads no clock.
type machine struct {
	config    Config
	request   port
	publish   port
	echoes    echoes
	lastReply time.Time // from a worker, to anything
	traffic   Traffic
	verdict   Verdict

	fault     string    // the reason it was last found down
	faultTime time.Time // when that last held
	good      int       // good probes since then
	lastGood  time.Time // when the last of them was sent
	falls     []time.Time
}

// port is what is known of the connection to one of a master's ports.
type port struct {
	name      report.Port
	connected bool
	pongs     bool      // it is known to answer PINGs, so its silence means something
	since     time.Time // when it was connected
	heard     time.Time // its last sign of life
	expected  time.Time // since when one has been due
	err       error     // why the last dial failed
}

func newMachine(config Config, now time.Time) *machine {
	return &machine{
		config:    config,
		request:   port{name: report.RequestPort, expected: now},
		publish:   port{name: report.PublishPort, expected: now},
		lastReply: now,
		verdict:   Verdict{State: report.Unknown, Reason: "no verdict yet"},
	}
}

func (m *machine) port(name report.Port) *port {
	if name == report.RequestPort {
		return &m.request
	}
	return &m.publish
}

func (m *machine) connected(name report.Port, pongs bool, now time.Time) {
	p := m.port(name)
	*p = port{name: name, connected: true, pongs: pongs, since: now, heard: now, expected: now}
	if name == report.RequestPort {
		m.echoes = echoes{} // their replies went with the last connection
		if m.verdict.State == report.Down {
			m.lastReply = now
		}
	}
}

// closed is no fault yet: a middlebox may have cut the connection, and the
// redial tells.
func (m *machine) closed(name report.Port, now time.Time) {
	p := m.port(name)
	if !p.pongs {
		p.heard, p.expected = now, now
	}
	p.connected = false
}

func (m *machine) dialFailed(name report.Port, err error) { m.port(name).err = err }

func (m *machine) heard(name report.Port, at time.Time) {
	if p := m.port(name); at.After(p.heard) {
		p.heard, p.expected = at, later(p.expected, at)
	}
}

// ponged ignores the answer to an old PING, as from a master that has thawed. A pong may be read after its
// master's death, so it shows life only when its PING was sent. The next master's jobs are replayed from then.
func (m *machine) ponged(name report.Port, sent, now time.Time) {
	p := m.port(name)
	if p.pongs = true; now.Sub(sent) <= m.config.Silence {
		p.heard, p.expected = later(p.heard, sent), later(p.expected, now)
	}
}

// replied takes a worker's reply to any request. Busy is not dead. But a reply too may be read
// after its master's death, so where there are pongs, only they date its last sign of life.
func (m *machine) replied(at time.Time) {
	if m.lastReply = later(m.lastReply, at); m.request.pongs {
		m.request.expected = later(m.request.expected, at)
	} else {
		m.heard(report.RequestPort, at)
	}
}

func (m *machine) echoed(sent, now time.Time) {
	m.replied(now)
	m.echoes.answered(sent)
	if sent.After(m.faultTime) && sent.Sub(m.lastGood) >= m.config.Interval/2 {
		m.good, m.lastGood = m.good+1, sent
	}
}

// stalled says that saltweir itself did not run for so long, which counts
// against no one.
func (m *machine) stalled(d time.Duration, now time.Time) {
	m.paused(d, now)
	m.echoes = echoes{}
}

// paused moves on what was due by the time that saltweir has lost, and forgets a dial that ran out of it.
func (m *machine) paused(d time.Duration, now time.Time) {
	for _, t := range []*time.Time{&m.request.expected, &m.publish.expected, &m.lastReply} {
		if *t = t.Add(d); t.After(now) {
			*t = now
		}
	}
	for _, p := range []*port{&m.request, &m.publish} {
		if m.verdict.State != report.Down && errors.Is(p.err, context.DeadlineExceeded) {
			p.err = nil
		}
	}
}

// judge returns the verdict as of now. If the master is needed, because
// nothing else can serve its minions, one good probe brings it back.
func (m *machine) judge(now time.Time, needed bool) Verdict {
	if down, found := m.findFault(now); found {
		if m.verdict.State.Live() {
			m.falls = append(m.falls, now)
		}
		m.fault, m.faultTime, m.good = down.Reason, now, 0
		m.verdict = down
		return down
	}
	if !m.verdict.State.Live() {
		want := m.probesToRise(now, needed)
		if m.good < want || !m.request.connected || !m.publish.connected {
			if m.verdict.State == report.Down {
				m.verdict.PublisherOnly, m.verdict.Fault = false, ""
				m.verdict.Reason = recovering(m.fault, min(m.good, want), want)
			}
			return m.verdict
		}
	}
	m.verdict = Verdict{State: report.Up, Reason: "both ports and the workers answer"}
	switch lost, of := m.echoes.lost(now, m.config.WorkerSilence/3); {
	case now.Sub(m.lastReply) > m.config.WorkerSilence:
		m.verdict = Verdict{State: report.Degraded, Fault: report.FaultSlowRequests, Reason: fmt.Sprintf(
			"no worker has answered for over %s, but all may be busy with slow requests, such as pillars", m.config.WorkerSilence)}
	case m.traffic.Fault != "":
		m.verdict = Verdict{State: report.Degraded, Fault: m.traffic.Fault, Reason: m.traffic.Reason}
	case lost > 0:
		m.verdict = Verdict{State: report.Degraded, Reason: fmt.Sprintf(
			"%d of its last %d echoes are unanswered while later ones came back: some workers are stuck", lost, of)}
	}
	return m.verdict
}

// recovering is the reason of a master whose fault has ended, and which is not up again yet.
func recovering(fault string, good, want int) string {
	if good == 0 {
		return fault + "; it has answered no probe since"
	}
	return fmt.Sprintf("%s; it is coming back, and has answered %d of %d probes", fault, good, want)
}

func (m *machine) probesToRise(now time.Time, needed bool) int {
	m.falls = slices.DeleteFunc(m.falls, func(t time.Time) bool { return now.Sub(t) > flapMemory })
	if needed || m.verdict.State == report.Unknown {
		return 1
	}
	return m.config.Rise << min(max(len(m.falls)-1, 0), maxFlapShift)
}

func (m *machine) findFault(now time.Time) (down Verdict, found bool) {
	down.State = report.Down
	for _, p := range []*port{&m.request, &m.publish} {
		if down.Reason = p.fault(now, m.config.Silence); down.Reason == "" {
			continue
		}
		var violation *report.Violation
		down.LastSign, down.Misconfigured = p.heard, errors.As(p.err, &violation)
		// A master that dies or starts also has one port alone for a moment.
		if p.err != nil && p == &m.publish && m.request.connected && m.lastReply.Sub(later(p.expected, m.request.since)) > m.config.Silence {
			down.PublisherOnly = true
			down.Reason += ", yet its workers answer; check that its publish_port is the pool's"
		}
		return down, true
	}
	if limit := m.config.Silence + idleEcho; m.isFrozen(now, limit) {
		down.LastSign = m.lastReply
		down.Reason = fmt.Sprintf("neither its workers nor its engine has answered for %s: the master is frozen or cut off", limit)
		return down, true
	}
	// Workers that are all busy look like workers that are all wedged, and a move would only take their load to the next
	// master. But if they fell silent before they were sent anything slow, the first unanswered echo shows that.
	limit := m.config.WorkerSilence
	busy := !m.traffic.Oldest.IsZero() && m.traffic.Oldest.Sub(m.lastReply) < 2*min(idleEcho, limit/4)
	if busy {
		limit, down.Fault = max(limit, m.config.BusySilence), report.FaultSlowRequests
	}
	switch {
	case now.Sub(m.lastReply) > limit && (!busy || !m.traffic.Patient):
		down.LastSign = m.lastReply
		down.Reason = fmt.Sprintf("its ports are open, but no worker has answered anything for %s", limit)
		return down, true
	case m.traffic.Fatal:
		return Verdict{State: report.Down, Fault: m.traffic.Fault, Reason: m.traffic.Reason}, true
	}
	return Verdict{}, false
}

// isFrozen reports whether the workers and the engine fell silent together, and have stayed so. An engine
// that stopped at another time says nothing of the workers, which may be busy.
func (m *machine) isFrozen(now time.Time, limit time.Duration) bool {
	engine := m.traffic.EngineSilent
	return !m.request.pongs && !engine.IsZero() && engine.Sub(m.lastReply).Abs() < m.config.Silence &&
		now.Sub(engine) > m.config.Silence && now.Sub(m.lastReply) > limit
}

func (p *port) fault(now time.Time, silence time.Duration) string {
	switch {
	case p.err != nil:
		return fmt.Sprintf("its %s port %s", p.name, explain(p.err))
	case (p.pongs || !p.connected) && now.Sub(p.expected) > silence:
		return fmt.Sprintf("its %s port has been silent for %s: the master is frozen or cut off", p.name, silence)
	}
	return ""
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
