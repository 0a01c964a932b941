package daemon

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/ha/handover"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/proxy"
	"github.com/saltweir/saltweir/report"
)

// This file is the old process's side of an upgrade, and takeover.go the new one's.

// upgrader is the part of a service that upgrades use.
type upgrader struct {
	binary      string // the path from which the next process is started
	stays       bool   // its exit would end the service, so it stands in for its successors
	predecessor *legacy
	successor   *handover.Successor // set once it serves
	upgrades    chan upgradeOrder

	// A command that changes something holds one turn, and an upgrade all of them.
	turns      *semaphore.Weighted
	gone       *atomic.Bool                   // the proxy has been handed over
	lastStatus *atomic.Pointer[report.Status] // as of that

	stopJudging, stopRecording func()
	collectAgain               func() // after a takeover
}

const (
	allTurns      = math.MaxInt32
	suspendWithin = 5 * time.Second
	// lastRequests is the time that a client which has just been accepted has to send its request.
	lastRequests = 100 * time.Millisecond
)

var errStartAfresh = errors.New("the new process failed after it had taken over")

func newUpgrader(from *legacy) upgrader {
	u := upgrader{
		binary: handover.Path(), predecessor: from, upgrades: make(chan upgradeOrder),
		turns: semaphore.NewWeighted(allTurns), gone: new(atomic.Bool), lastStatus: new(atomic.Pointer[report.Status]),
		collectAgain: func() {},
	}
	if from != nil {
		u.binary = from.Path
		u.turns.TryAcquire(allTurns)
	} else if u.stays = handover.MustStay(); u.stays {
		handover.Adopt()
	}
	return u
}

// takeTurns waits for any upgrade to end, since what a command changed meanwhile might not be handed over.
func (u *upgrader) takeTurns(ctx context.Context, n int64) error {
	if u.turns.Acquire(ctx, n) != nil {
		return errStopping
	}
	if u.gone.Load() {
		u.turns.Release(n)
		return control.ErrHandedOver
	}
	return nil
}

func inTurn[Request, Reply any](s *service, do func(context.Context, string, Request) (Reply, error)) func(context.Context, string, Request) (Reply, error) {
	return func(ctx context.Context, user string, request Request) (none Reply, err error) {
		if err := s.takeTurns(ctx, 1); err != nil {
			return none, err
		}
		defer s.turns.Release(1)
		return do(ctx, user, request)
	}
}

type upgradeOrder struct {
	user   string
	answer func(control.Upgraded, error)
}

// orderUpgrade has run do the work, which goes on if the client leaves.
func (s *service) orderUpgrade(ctx context.Context, user string, _ struct{}) (result control.Upgraded, err error) {
	if err := s.takeTurns(ctx, allTurns); err != nil {
		return result, err
	}
	defer s.turns.Release(allTurns)
	answered := make(chan struct{})
	select {
	case s.upgrades <- upgradeOrder{user, func(r control.Upgraded, e error) { result, err = r, e; close(answered) }}:
		<-answered
		return result, err
	case <-ctx.Done():
		return result, errStopping
	}
}

// upgrade answers the order, and returns what is to end this process's run, if it has given its proxy away.
func (s *service) upgrade(ctx context.Context, order upgradeOrder) error {
	next, paused, err := s.handOver(ctx, order.user)
	if err != nil && ctx.Err() != nil {
		order.answer(control.Upgraded{}, errStopping)
		return nil
	} else if err != nil {
		s.state.NotUpgraded(ctx, order.user, err)
		if err = fmt.Errorf("the upgrade failed, and the old process serves on: %w", err); errors.Is(err, handover.ErrNoVersion) {
			err = control.NeedsRestart(err.Error())
		}
		order.answer(control.Upgraded{}, err)
		return nil
	}
	s.gone.Store(true)
	s.proxy.Release()

	// Until the new process has its links and its findings, this one answers for it and tells the engines what it last knew.
	if err := next.Await(); err != nil {
		s.log.Error("the upgrade failed too late to be undone, so saltweir starts afresh", "error", err.Error())
		order.answer(control.Upgraded{}, fmt.Errorf("the upgrade failed too late to be undone, so the old binary starts afresh and minions connect again: %w", err))
		if ctx.Err() != nil {
			return nil
		}
		return errStartAfresh
	}
	s.successor = next
	s.control.Release()
	_ = s.adminPort.Close()
	if err := nameMainProcess(next.PID); err != nil {
		s.log.Error("systemd cannot be told of the new process, and will restart saltweir; check NOTIFY_SOCKET", "error", err.Error())
	}
	// A signal is meant for whichever process serves until the verb has named the next, or for good if this one stays.
	stopPassingOn := context.AfterFunc(ctx, func() { _ = syscall.Kill(next.PID, syscall.SIGTERM) })
	if err := s.state.Release(); err != nil {
		s.log.Warn("the state file was not closed", "error", err.Error())
	}
	if next.Close(); !s.stays {
		stopPassingOn()
	}
	result := control.Upgraded{
		Binary: s.binary, From: s.version, To: next.Release, PID: next.PID, PausedSeconds: paused.Seconds(), Relayed: s.proxy.Relayed(),
	}
	s.log.Info("saltweir has handed over", "pid", next.PID, "paused", paused.Round(time.Millisecond), "tls_sessions_relayed", result.Relayed)
	order.answer(result, nil)
	time.Sleep(lastRequests)
	return nil
}

// handOver goes as far as the commit. If it fails, everything runs as before.
func (s *service) handOver(ctx context.Context, user string) (next *handover.Successor, paused time.Duration, err error) {
	files, err := handover.Descriptors(s.state.Lock(), s.control.Socket(), s.adminPort.Socket())
	if err != nil {
		return nil, 0, err
	}
	cfg := s.reloader.current()
	ahead := foreword{User: user, StateDir: cfg.StateDir, Admin: cfg.Admin, Connections: s.status().Connections, History: s.state.Journal.History(0)}
	if next, err = handover.Start(ctx, handover.Offer{Path: s.binary, Args: os.Args[1:], Release: s.version, Body: ahead, Files: files}); err != nil {
		return nil, 0, err
	}

	// These may wait for a disk or a webhook, so they stop while minions are still served.
	s.stopJudging()
	s.stopRecording()
	s.collectAgain()
	defer makeRoom(ahead.Connections * roomToGive)()
	s.control.Hold()
	began := time.Now()
	if err = s.give(ctx, next, ahead); err != nil {
		s.control.Resume()
		s.judge(ctx)
		s.record(ctx)
	}
	return next, time.Since(began), err
}

func (s *service) give(ctx context.Context, next *handover.Successor, ahead foreword) error {
	stopping, cancel := context.WithTimeout(ctx, suspendWithin)
	defer cancel()
	sockets, err := s.proxy.Suspend(stopping)
	if err != nil {
		next.Cancel()
		return err
	}
	status := s.status()
	state := estate{
		Proxy: sockets.State, Links: s.links.Handover(), Pair: s.pair.Handover(),
		State: s.state.Handover(ahead.History.Last), Findings: s.findings.Handover(), Alerts: s.alerts.Handover(), Jobs: s.jobs.Handover(),
	}
	if err := next.Give(ctx, state, sockets.Descriptors); err != nil {
		s.proxy.Resume()
		return err
	}
	s.lastStatus.Store(&status)
	return nil
}

// steadyProxy shows the pair what the rest of saltweir is shown.
type steadyProxy struct {
	*proxy.Proxy
	status func() report.Status
}

func (p steadyProxy) Status() report.Status { return p.status() }

// untilGone keeps a process that has handed over from tracing the jobs that its successor does.
type untilGone struct {
	engine.Observer
	gone *atomic.Bool
}

func (o untilGone) Polled(master string, poll engine.Poll, at time.Time) {
	if !o.gone.Load() {
		o.Observer.Polled(master, poll, at)
	}
}

// retire relays the TLS sessions of a process that has handed over, until they end. Once ctx has
// ended they get the shutdown timeout, since the process that serves may be finishing requests through them.
func (s *service) retire(ctx context.Context) {
	relaying, stop := context.WithCancel(context.Background())
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(s.reloader.current().ShutdownTimeout, stop) })()
	debug.FreeOSMemory()
	s.proxy.Relay(relaying)
}
