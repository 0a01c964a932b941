package health

import (
	"cmp"
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	settings "github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

const (
	tick     = 100 * time.Millisecond // also the time between echoes under load
	stall    = 5 * tick               // a longer gap between ticks was saltweir's own
	idleEcho = time.Second
	lastGasp = 5 * tick // for so long after it has closed its connections, a killed master's port may accept new ones
)

// Monitor watches one master.
type Monitor struct {
	config   Config
	dial     Dial
	watcher  Watcher
	start    time.Time    // probes carry the time since, which pairs an answer with its question
	replied  atomic.Int64 // when a worker last answered a minion, since start
	wake     chan struct{}
	restored time.Time // when its Snapshot was taken; zero if it has none

	mu      sync.Mutex // guards machine and probes; never held while calling the watcher
	machine *machine
	probes  map[report.Port]Probe
}

// NewMonitor returns a Monitor that does nothing until Run.
func NewMonitor(config Config, dial Dial, watcher Watcher) *Monitor {
	now, defaults := time.Now(), settings.Default().Health
	config.Interval, config.Silence = cmp.Or(config.Interval, defaults.Interval), cmp.Or(config.Silence, defaults.Silence)
	config.WorkerSilence, config.BusySilence = cmp.Or(config.WorkerSilence, defaults.WorkerSilence), cmp.Or(config.BusySilence, defaults.BusySilence)
	config.Rise = cmp.Or(config.Rise, defaults.Rise)
	return &Monitor{
		config: config, dial: dial, watcher: watcher, start: now,
		wake:    make(chan struct{}, 1),
		machine: newMachine(config, now),
		probes:  map[report.Port]Probe{},
	}
}

// Replied notes that a worker has answered a request. It takes no lock.
func (m *Monitor) Replied(now time.Time) { m.replied.Store(int64(now.Sub(m.start))) }

// Observe replaces what the Monitor knows of the master's requests.
func (m *Monitor) Observe(t Traffic) { m.update(false, func(time.Time) { m.machine.traffic = t }) }

// Run probes the master until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	if !m.restored.IsZero() {
		m.update(false, func(now time.Time) { m.machine.paused(now.Sub(m.restored), now) })
	}
	var ports sync.WaitGroup
	defer ports.Wait()
	ports.Go(func() { m.keepConnected(ctx, report.RequestPort) })
	ports.Go(func() { m.keepConnected(ctx, report.PublishPort) })

	ticker := time.NewTicker(min(tick, m.config.Interval))
	defer ticker.Stop()
	var told Verdict
	schedule := schedule{last: time.Now()}
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-m.wake:
		}
		needed, loaded := m.watcher.Needs()
		if verdict := m.step(&schedule, needed, loaded); verdict != told && ctx.Err() == nil {
			told = verdict
			m.watcher.Judged(verdict)
		}
	}
}

// schedule holds when Run last did each thing.
type schedule struct {
	last, ping, echo time.Time
	echoed           Probe // the connection that the last echo went over
}

func (m *Monitor) step(s *schedule, needed, loaded bool) Verdict {
	m.mu.Lock()
	now := time.Now()
	if gap := now.Sub(s.last); gap > stall {
		m.machine.stalled(gap, now)
	}
	s.last = now
	if since := m.replied.Load(); since > 0 {
		m.machine.replied(m.start.Add(time.Duration(since)))
	}
	verdict := m.machine.judge(now, needed)
	request, publish := m.probes[report.RequestPort], m.probes[report.PublishPort]
	m.mu.Unlock()

	n := uint64(now.Sub(m.start))
	due := func(last time.Time, every time.Duration) bool { return now.Sub(last) >= every-tick/2 }
	if due(s.ping, m.config.Interval) {
		s.ping = now
		for _, probe := range []Probe{request, publish} {
			if probe != nil {
				probe.Ping(n)
			}
		}
	}
	every := min(idleEcho, m.config.WorkerSilence/4)
	if loaded {
		every = tick
	} else if !verdict.State.Live() {
		every = m.config.Interval
	}
	if request != nil && (request != s.echoed || due(s.echo, every)) {
		// It is noted first, since its answer may come before Echo returns.
		m.update(false, func(time.Time) { m.machine.echoes.sent(m.sentAt(n)) })
		if request.Echo(n) {
			s.echo, s.echoed = now, request
		} else {
			m.update(false, func(time.Time) { m.machine.echoes.excuse(m.sentAt(n)) })
		}
	}
	return verdict
}

func (m *Monitor) sentAt(n uint64) time.Time { return m.start.Add(time.Duration(n)) }

// keepConnected redials a lost connection at once, to confirm the loss, and
// then every Config.Interval.
func (m *Monitor) keepConnected(ctx context.Context, port report.Port) {
	var wasConnected, restored bool
	m.update(false, func(time.Time) {
		p := m.machine.port(port)
		wasConnected, restored = !p.since.IsZero(), p.connected
	})
	brief, atOnce := 0, false
	for ctx.Err() == nil {
		began := time.Now()
		dialCtx, cancel := context.WithTimeout(ctx, m.config.Silence)
		probe, err := m.dial(dialCtx, port)
		cancel()
		dialled := err == nil
		if dialled {
			ended := func() {}
			if wasConnected && !restored && port == report.PublishPort {
				// Only a greeting, which a probe that Pongs has had, shows that a process took the connection.
				ended = m.resubscribed(atOnce && !probe.Pongs())
			}
			err = m.listen(ctx, port, probe, restored)
			ended()
			wasConnected, restored = true, false
			if brief++; time.Since(began) > m.config.Interval {
				brief = 0
			}
		}
		if atOnce = dialled && brief < 2; atOnce {
			continue
		}
		if err == nil {
			err = io.EOF
		}
		m.update(true, func(time.Time) { m.machine.dialFailed(port, err) })
		select {
		case <-ctx.Done():
		case <-time.After(m.config.Interval - time.Since(began)):
		}
	}
}

// resubscribed tells the Watcher of a new connection: if that is doubted, only once it has outlasted lastGasp.
// Call ended when the connection has.
func (m *Monitor) resubscribed(doubted bool) (ended func()) {
	if !doubted {
		m.watcher.Resubscribed()
		return func() {}
	}
	told := make(chan struct{})
	timer := time.AfterFunc(lastGasp, func() { defer close(told); m.watcher.Resubscribed() })
	return func() {
		if !timer.Stop() {
			<-told
		}
	}
}

func (m *Monitor) listen(ctx context.Context, port report.Port, probe Probe, restored bool) error {
	m.update(true, func(now time.Time) {
		if m.probes[port] = probe; !restored {
			m.machine.connected(port, probe.Pongs(), now)
		}
	})
	defer m.update(false, func(now time.Time) {
		delete(m.probes, port)
		m.machine.closed(port, now)
	})
	return probe.Listen(ctx, Signs{
		Data:   func() { m.update(false, func(now time.Time) { m.machine.heard(port, now) }) },
		Pong:   func(n uint64) { m.update(false, func(now time.Time) { m.machine.ponged(port, m.sentAt(n), now) }) },
		GaveUp: func(n uint64) { m.update(false, func(time.Time) { m.machine.echoes.gaveUp(m.sentAt(n)) }) },
		Echo: func(n uint64) {
			m.update(true, func(now time.Time) { m.machine.echoed(m.sentAt(n), now) })
			m.watcher.Echoed(m.sentAt(n), time.Now())
		},
	})
}

// update changes the machine, and has it judged at once if the change is urgent.
func (m *Monitor) update(urgent bool, change func(now time.Time)) {
	m.mu.Lock()
	change(time.Now())
	m.mu.Unlock()
	if urgent {
		select {
		case m.wake <- struct{}{}:
		default:
		}
	}
}
