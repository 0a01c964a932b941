package link

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/salt/engine"
)

const (
	// maxKept fits a question once it is in base64.
	maxKept     = 8 << 20
	keptTimeout = 2 * time.Second
	// keptIdle is well within the silence after which an engine closes a connection.
	keptIdle = 10 * time.Second

	// An answer may take fairAnswer. Once an engine has taken maxDelay more than that in all, it is left alone for slowRest.
	fairAnswer, maxDelay, slowRest = 10 * time.Millisecond, 2 * time.Second, 30 * time.Second
	failedRest                     = time.Second
)

// Repeats gives the word of a master's engine on a kept request, as engine.Kept has it. An engine whose link is down is not asked.
func (l *Links) Repeats(ctx context.Context, pool, master string, envelope []byte) (repeat, later bool) {
	settings, linked := (*l.settings.Load())[pool]
	if !linked || !l.Up(master) || len(envelope) > maxKept {
		return false, false
	}
	answer := l.kept.ask(ctx, route{pool, targetOf(master, settings, keptTimeout)}, envelope)
	return answer.Repeat, answer.Later
}

// route names a keptLine. Pools ask side by side, so each has its own line to a master that they share.
type route struct {
	pool   string
	target engine.Target
}

// budget decides whether asking an engine still costs the backlog little enough.
type budget struct {
	delay time.Duration
	rest  time.Time // until when it is not asked
}

func (b *budget) spend(took time.Duration, failed bool, now time.Time) {
	if b.delay = max(0, b.delay+took-fairAnswer); b.delay >= maxDelay-fairAnswer {
		b.delay, b.rest = 0, now.Add(slowRest)
	} else if failed {
		b.rest = now.Add(failedRest)
	}
}

// keptLine is a connection for questions on kept requests, which would hold up polls on the control connection.
type keptLine struct {
	budget
	conn *engine.Conn // nil until it is needed
	used time.Time
}

func (k *keptLine) close() {
	if k.conn != nil {
		k.conn.Close()
		k.conn = nil
	}
}

func (k *keptLine) ask(ctx context.Context, target engine.Target, envelope []byte) (answer engine.Kept, err error) {
	if k.conn != nil {
		answer, err = k.conn.Kept(ctx, envelope)
		if failure, ok := errors.AsType[*engine.Error](err); !ok || failure.Cause != engine.Closed {
			return answer, err
		}
		k.close() // the engine has restarted since the last question
	}
	if k.conn, err = engine.Dial(ctx, target); err != nil {
		return answer, err
	}
	return k.conn.Kept(ctx, envelope)
}

// keptAsker holds the lines that are not in use. A line is taken out for a question, so that no lock is held across it.
type keptAsker struct {
	mu    sync.Mutex
	lines map[route]keptLine // nil once stopped
}

func (a *keptAsker) ask(ctx context.Context, to route, envelope []byte) engine.Kept {
	line, start := a.take(to), time.Now()
	defer func() { a.put(to, line) }()
	if start.Before(line.rest) {
		return engine.Kept{}
	}
	ctx, cancel := context.WithTimeout(ctx, keptTimeout)
	defer cancel()
	answer, err := line.ask(ctx, to.target, envelope)
	line.used = time.Now()
	if line.spend(line.used.Sub(start), err != nil, line.used); err != nil {
		line.close()
		return engine.Kept{}
	}
	return answer
}

func (a *keptAsker) take(to route) keptLine {
	a.mu.Lock()
	defer a.mu.Unlock()
	line := a.lines[to]
	delete(a.lines, to)
	return line
}

func (a *keptAsker) put(to route, line keptLine) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, taken := a.lines[to]; taken || a.lines == nil {
		line.close()
	} else {
		a.lines[to] = line
	}
}

func (a *keptAsker) closeIdle(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for to, line := range a.lines {
		if now.Sub(line.used) > keptIdle && now.After(line.rest) {
			line.close()
			delete(a.lines, to)
		}
	}
}

func (a *keptAsker) stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, line := range a.lines {
		line.close()
	}
	a.lines = nil
}
