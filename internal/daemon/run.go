package daemon

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/saltweir/saltweir/internal/api/admin"
	"github.com/saltweir/saltweir/internal/api/control"
)

// run returns once the proxy has stopped, as it does when ctx ends, or has been handed over.
func (s *service) run(ctx context.Context, caught signals) error {
	log, sources := s.log, s.sources()
	s.answerVerbs(admin.API(sources))
	log.Info("saltweir is running", "version", s.version, "admin", s.adminPort.Addr().String())
	for _, pool := range s.reloader.current().Pools {
		log.Info("pool is listening", "pool", pool.Name, "listen", pool.Listen.String(),
			"publish_port", pool.PublishPort, "ret_port", pool.RetPort, "transport", pool.Transport, "policy", pool.Policy)
	}

	// These stop in reverse order, and all after the proxy: the admin port shows
	// it draining, and its last spans go out.
	// Minions need none of them, so their failure never stops the proxy.
	defer background(log, s.telemetry.Run)()
	defer background(log, s.jobs.Run)()
	defer background(log, s.keys.Run)()
	served := make(chan error, 1)
	go func() { served <- s.proxy.Run(ctx) }()
	if s.predecessor != nil {
		time.AfterFunc(backlogTime, s.collectAgain)
	}

	// Whatever is given ctx stops at the signal, since what a stopping proxy does to its minions and masters is no news about them.
	defer together(ctx, log, s.runLinks, func(ctx context.Context) error { return s.traces.Run(ctx, s.status) })()
	s.awaitLinks(ctx)
	s.judge(ctx)
	s.awaitFindings(ctx)
	defer background(log, func(ctx context.Context) error { return s.adminPort.Run(ctx, sources, log) })()
	defer s.closeState()
	defer backgroundUntil(ctx, log, s.control.Run)()

	if s.predecessor != nil {
		s.succeed(ctx, s.predecessor)
	} else {
		s.record(ctx)
	}
	manager := serviceManager{status: s.status, ticks: func() uint64 { return s.status().Ticks }, patience: verdictPatience, log: log}
	defer together(ctx, log, manager.run, func(ctx context.Context) error { caught.serveHangups(ctx, func() { s.hangUp(ctx) }); return nil })()

	for {
		select {
		case order := <-s.upgrades:
			if err := s.upgrade(ctx, order); s.gone.Load() {
				return errors.Join(err, <-served)
			}
		case err := <-served:
			s.stopJudging()
			s.stopRecording()
			if err == nil {
				log.Info("saltweir has stopped")
			}
			return err
		}
	}
}

// judge starts all that draws conclusions and acts on them. Only one process may do that at a time.
func (s *service) judge(ctx context.Context) {
	state := s.state
	s.stopJudging = together(ctx, s.log, s.alerts.Run,
		func(ctx context.Context) error { return s.mirror.Run(ctx, s.proxy) },
		func(ctx context.Context) error { return state.Readiness.Run(ctx, s.proxy, state.Roster.Members) },
		func(ctx context.Context) error {
			s.awaitSurvey(ctx)
			return s.findings.Run(ctx, s.facts, state.Journal.Add, s.log)
		},
	)
}

// record starts the writer of the state folder, which too only one process may be.
func (s *service) record(ctx context.Context) {
	s.stopRecording = backgroundUntil(ctx, s.log, s.state.Run)
}

// hangUp has nobody to answer, and a reload logs its own outcome.
func (s *service) hangUp(ctx context.Context) {
	if _, err := inTurn(s, s.reloader.reload)(ctx, "SIGHUP", struct{}{}); errors.Is(err, control.ErrHandedOver) && s.successor != nil {
		_ = syscall.Kill(s.successor.PID, syscall.SIGHUP)
	}
}

func (s *service) closeState() {
	if s.successor != nil {
		return
	}
	if err := s.state.Close(); err != nil {
		s.log.Error("the next start will remember less", "error", err.Error())
	}
}
