package health

import (
	"context"
	"io"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltweir/saltweir/report"
)

// world is a master and a Watcher, on synctest's clock.
type world struct {
	mu                          sync.Mutex
	dead, frozen, loaded, tcp   bool
	cut                         chan struct{}
	verdict                     Verdict
	dials, echoes, resubscribed int
}

func (w *world) set(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) Judged(v Verdict)      { w.set(func() { w.verdict = v }) }
func (w *world) Echoed(_, _ time.Time) { w.set(func() { w.echoes++ }) }
func (w *world) Resubscribed()         { w.set(func() { w.resubscribed++ }) }

func (w *world) Needs() (needed, loaded bool) {
	w.set(func() { loaded = w.loaded })
	return false, loaded
}

func (w *world) dial(context.Context, report.Port) (p Probe, err error) {
	w.set(func() {
		if w.dials++; w.dead {
			err = syscall.ECONNREFUSED
		} else {
			p = &fakeProbe{w, w.cut, make(chan func(Signs), 100)}
		}
	})
	return p, err
}

func (w *world) cutConnections() { close(w.cut); w.cut = make(chan struct{}) }

type fakeProbe struct {
	*world
	closed  chan struct{}
	answers chan func(Signs)
}

func (p *fakeProbe) Pongs() bool   { return !p.tcp }
func (p *fakeProbe) Ping(n uint64) { p.answers <- func(s Signs) { s.Pong(n) } }

func (p *fakeProbe) Echo(n uint64) bool {
	p.answers <- func(s Signs) { s.Echo(n) }
	return true
}

func (p *fakeProbe) Listen(ctx context.Context, signs Signs) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.closed:
			return io.EOF
		case answer := <-p.answers:
			var frozen bool
			if p.set(func() { frozen = p.frozen }); !frozen {
				answer(signs)
			}
		}
	}
}

func TestMonitor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{cut: make(chan struct{})}
		go NewMonitor(defaults, w.dial, w).Run(t.Context())
		after := func(d time.Duration, what string, change func(), holds func() bool) {
			t.Helper()
			w.set(change)
			time.Sleep(d)
			synctest.Wait()
			w.set(func() {
				if !holds() {
					t.Fatalf("%s: after %s the verdict is %+v, with %d dials and %d echoes", what, d, w.verdict, w.dials, w.echoes)
				}
			})
		}
		is := func(state report.State) func() bool { return func() bool { return w.verdict.State == state } }

		after(0, "a healthy master is up at once", func() {}, is(report.Up))
		after(10*time.Second, "idle echoes", func() { w.echoes = 0 }, func() bool { return w.echoes == 10 })
		after(time.Second, "echoes under load", func() { w.echoes, w.loaded = 0, true }, func() bool { return w.echoes == 10 })
		after(5*time.Second, "a cut connection is no fault", w.cutConnections,
			func() bool { return w.verdict.State == report.Up && w.resubscribed == 1 })
		after(0, "a killed master is down at once", func() { w.dead = true; w.cutConnections() }, is(report.Down))
		after(5*time.Second, "redials of both ports", func() { w.dials = 0 }, func() bool { return w.dials == 20 })
		after(2*time.Second, "it comes back", func() { w.dead = false }, is(report.Up))
		after(2200*time.Millisecond, "a frozen master", func() { w.frozen = true }, is(report.Down))
	})
}

func TestAKilledMasterThatAcceptsOneLastConnectionHasNotRestarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{cut: make(chan struct{}), tcp: true}
		go NewMonitor(defaults, w.dial, w).Run(t.Context())
		for _, step := range []struct {
			what   string
			change func()
			lasts  time.Duration
			want   int
		}{
			{"the start", func() {}, 5 * time.Second, 0},
			{"the closing of its connections", w.cutConnections, 3 * time.Millisecond, 0},
			{"that of its ports", func() { w.dead = true; w.cutConnections() }, 5 * time.Second, 0},
			{"a restart", func() { w.dead = false }, 5 * time.Second, 1},
			{"a cut connection", w.cutConnections, time.Second, 2},
		} {
			w.set(step.change)
			time.Sleep(step.lasts)
			w.set(func() {
				if w.resubscribed != step.want {
					t.Errorf("after %s it has resubscribed %d times, want %d", step.what, w.resubscribed, step.want)
				}
			})
		}
	})
}
