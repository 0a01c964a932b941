package health

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
)

var defaults = Config{Interval: 500 * time.Millisecond, Silence: 2 * time.Second, WorkerSilence: 30 * time.Second, Rise: 3}

// bed drives a machine as a Monitor would, against a master that answers as told.
type bed struct {
	*machine
	t      *testing.T
	now    time.Time
	needed bool

	requestMute, publishMute bool
	stuckEvery               int // every so many echoes are swallowed; 1 is all
	echoCount                int
}

func newBed(t *testing.T) *bed {
	now := time.Unix(1000, 0)
	b := &bed{machine: newMachine(defaults, now), t: t, now: now}
	b.connect(true)
	return b
}

func (b *bed) connect(pongs bool) {
	b.connected(report.RequestPort, pongs, b.now)
	b.connected(report.PublishPort, pongs, b.now)
}

func (b *bed) kill() {
	for _, port := range []report.Port{report.RequestPort, report.PublishPort} {
		b.closed(port, b.now)
		b.dialFailed(port, syscall.ECONNREFUSED)
	}
}

func (b *bed) run(d time.Duration) {
	for end := b.now.Add(d); b.now.Before(end); {
		b.now = b.now.Add(defaults.Interval)
		if b.request.connected && !b.requestMute {
			b.ponged(report.RequestPort, b.now, b.now)
		}
		if b.publish.connected && !b.publishMute {
			b.ponged(report.PublishPort, b.now, b.now)
		}
		b.echoes.sent(b.now)
		if b.echoCount++; b.request.connected && (b.stuckEvery == 0 || b.echoCount%b.stuckEvery != 0) {
			b.echoed(b.now, b.now)
		}
		b.judge(b.now, b.needed)
	}
}

func (b *bed) expect(state report.State, reason string) Verdict {
	b.t.Helper()
	v := b.judge(b.now, b.needed)
	if v.State != state || !strings.Contains(v.Reason, reason) {
		b.t.Fatalf("got %s (%s), want %s (%s)", v.State, v.Reason, state, reason)
	}
	return v
}

// timeToRise kills and revives the master, and returns how long it stays down.
func (b *bed) timeToRise() time.Duration {
	b.kill()
	b.expect(report.Down, "refuses")
	b.connect(true)
	start := b.now
	for !b.verdict.State.Live() {
		b.run(defaults.Interval)
	}
	return b.now.Sub(start)
}

func TestVerdicts(t *testing.T) {
	for name, test := range map[string]func(b *bed){
		"a closed connection is no fault until the redial fails": func(b *bed) {
			b.closed(report.RequestPort, b.now)
			b.expect(report.Up, "")
			b.dialFailed(report.RequestPort, syscall.ECONNREFUSED)
			b.expect(report.Down, "request port refuses connections")
		},
		"a frozen master is down after the silence": func(b *bed) {
			last := b.now
			b.requestMute, b.publishMute, b.stuckEvery = true, true, 1
			b.run(2 * time.Second)
			b.expect(report.Up, "")
			b.run(defaults.Interval)
			if v := b.expect(report.Down, "silent for 2s"); !v.LastSign.Equal(last) {
				b.t.Errorf("its last sign was at %s, want %s", v.LastSign, last)
			}
		},
		"a thawed master's old PONGs count for nothing": func(b *bed) {
			old := b.now
			b.requestMute, b.publishMute, b.stuckEvery = true, true, 1
			b.run(10 * time.Second)
			b.ponged(report.RequestPort, old, b.now)
			b.expect(report.Down, "request port has been silent")
		},
		"a mute publisher takes the master down": func(b *bed) {
			b.publishMute = true
			b.run(3 * time.Second)
			b.expect(report.Down, "publish port has been silent")
		},
		"a closed publish port beside answering workers points at publish_port": func(b *bed) {
			b.closed(report.PublishPort, b.now)
			b.dialFailed(report.PublishPort, syscall.ECONNREFUSED)
			if b.expect(report.Down, "refuses").PublisherOnly {
				b.t.Error("a master that may be dying is taken for misconfigured")
			}
			b.run(3 * time.Second)
			if !b.expect(report.Down, "publish_port").PublisherOnly {
				b.t.Error("PublisherOnly is not set")
			}
		},
		"a master whose request port is back first is not misconfigured": func(b *bed) {
			b.kill()
			b.run(time.Minute)
			b.connected(report.RequestPort, true, b.now)
			b.run(defaults.Interval)
			if v := b.expect(report.Down, "refuses"); v.PublisherOnly {
				b.t.Errorf("it is said that %s", v.Reason)
			}
		},
		"busy workers are not dead, but wedged ones are": func(b *bed) {
			b.stuckEvery = 1
			b.run(29 * time.Second)
			b.expect(report.Up, "")
			b.replied(b.now)
			b.run(30 * time.Second)
			b.expect(report.Up, "")
			b.run(time.Second)
			b.expect(report.Down, "no worker has answered")
		},
		"one stuck worker of three degrades it until that ends": func(b *bed) {
			b.stuckEvery = 3
			b.run(15 * time.Second)
			b.expect(report.Degraded, "some workers are stuck")
			b.stuckEvery = 0
			b.run(echoMemory + time.Second)
			b.expect(report.Up, "")
		},
		"one lost echo does not": func(b *bed) {
			b.stuckEvery = 1
			b.run(defaults.Interval)
			b.stuckEvery = 0
			b.run(20 * time.Second)
			b.expect(report.Up, "")
		},
		"echoes given up on while every worker was busy do not": func(b *bed) {
			b.stuckEvery = 1
			b.run(20 * time.Second)
			for _, e := range b.echoes.recent {
				b.echoes.gaveUp(e.sent)
			}
			b.stuckEvery = 0
			b.run(time.Second)
			b.expect(report.Up, "")
		},
		"saltweir's own stall counts against no one": func(b *bed) {
			b.now = b.now.Add(time.Hour)
			b.stalled(time.Hour, b.now)
			b.expect(report.Up, "")
		},
		"a port without PINGs is not judged by its silence": func(b *bed) {
			b.connect(false)
			b.requestMute, b.publishMute = true, true
			b.run(time.Minute)
			b.expect(report.Up, "")
		},
		"it takes longer to come back each time it flaps, unless it is needed": func(b *bed) {
			for _, probes := range []time.Duration{3, 6, 12, 24, 48, 96, 96} {
				if got := b.timeToRise(); got != probes*defaults.Interval {
					b.t.Fatalf("it rose after %s, want %d probes", got, probes)
				}
			}
			b.needed = true
			if got := b.timeToRise(); got != defaults.Interval {
				b.t.Fatalf("a needed master rose after %s", got)
			}
			b.needed = false
			b.run(flapMemory + time.Second)
			if got := b.timeToRise(); got != 3*defaults.Interval {
				b.t.Fatalf("long after its flapping it rose after %s", got)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.expect(report.Unknown, "no verdict")
			b.run(defaults.Interval)
			b.expect(report.Up, "answer")
			test(b)
		})
	}
}

func TestWithoutPingsASilentEngineTellsAFrozenMasterFromBusyWorkers(t *testing.T) {
	const never = time.Hour
	for name, row := range map[string]struct {
		engine, workers time.Duration // when each falls silent
		pongs           bool
		state           report.State
	}{
		"both at once":            {5 * time.Second, 5 * time.Second, false, report.Down},
		"the engine alone":        {0, never, false, report.Up},
		"the workers alone":       {never, 0, false, report.Up},
		"the engine, and later":   {0, 5 * time.Second, false, report.Up},
		"the workers, and later":  {5 * time.Second, 0, false, report.Up},
		"both, only for a moment": {7 * time.Second, 7 * time.Second, false, report.Up},
		"both, but ports answer":  {5 * time.Second, 5 * time.Second, true, report.Up},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.connect(row.pongs)
			b.requestMute, b.publishMute = !row.pongs, !row.pongs
			b.run(time.Second)
			for at := time.Duration(0); at < 9*time.Second; at += time.Second {
				if at == row.engine {
					b.traffic.EngineSilent = b.now
				}
				if at == row.workers {
					b.stuckEvery = 1
				}
				b.run(time.Second)
			}
			if b.expect(row.state, ""); row.state == report.Down {
				b.traffic.EngineSilent = time.Time{} // the link gives up
				b.run(5 * time.Second)
				b.expect(report.Down, "nor its engine")
				b.stuckEvery = 0
				b.run(2 * time.Second)
				b.expect(report.Up, "")
			}
		})
	}
}

func TestAReplyThatIsReadLateDoesNotDateAMastersDeath(t *testing.T) {
	b := newBed(t)
	b.run(time.Second)
	alive := b.now
	b.now = b.now.Add(time.Millisecond)
	b.replied(b.now)
	b.kill()
	if v := b.expect(report.Down, "refuses"); !v.LastSign.Equal(alive) {
		t.Errorf("its last sign was at %s, want %s", v.LastSign, alive)
	}
}
