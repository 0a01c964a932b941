package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/api/admin"
	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/ha/handover"
	"github.com/saltweir/saltweir/internal/ha/link"
	"github.com/saltweir/saltweir/internal/ha/pair"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/notify"
	"github.com/saltweir/saltweir/internal/state/recorder"
	"github.com/saltweir/saltweir/proxy"
	"github.com/saltweir/saltweir/report"
)

// foreword is what the old process sends while it still serves. With it come the state
// folder's lock, the control socket and the admin port. Its tags are a promise, as are estate's.
type foreword struct {
	User        string           `json:"user"`
	StateDir    string           `json:"state_dir"`
	Admin       string           `json:"admin"`
	Connections int              `json:"connections"`
	History     journal.Handover `json:"history"`
}

// estate is what it sends while minions wait. With it come the proxy's sockets.
type estate struct {
	Proxy    []byte            `json:"proxy"`
	State    recorder.Handover `json:"state"`
	Findings findings.Handover `json:"findings"`
	Alerts   notify.Handover   `json:"alerts"`
	Jobs     jobs.Handover     `json:"jobs"`
	Links    link.Handover     `json:"links"`
	Pair     pair.Handover     `json:"pair"`
}

// legacy is the process from which this one takes over.
type legacy struct {
	*handover.Predecessor
	foreword
}

// acceptLegacy returns nil if this process was not started by an upgrade.
func acceptLegacy(version string) (*legacy, error) {
	from := &legacy{}
	var err error
	if from.Predecessor, err = handover.Accept(version, &from.foreword); from.Predecessor == nil {
		return nil, err
	}
	if len(from.Files) < 3 {
		return nil, errors.New("the old process has sent too few sockets")
	}
	return from, nil
}

// takeOver is the rest of newService after an upgrade, up to the commit. It
// closes nothing if it fails, since all is still the old process's, and this one exits.
func (s *service) takeOver(cfg config.Config, opts proxy.Options) (err error) {
	from := s.predecessor
	lock, controlSocket, adminSocket := from.Files[0], from.Files[1], from.Files[2]
	if cfg.StateDir != from.StateDir {
		return fmt.Errorf("state_dir has changed from %s to %s, which takes a restart", from.StateDir, cfg.StateDir)
	}
	if cfg.Admin == from.Admin {
		s.adminPort, err = admin.Inherit(cfg.Admin, adminSocket)
	} else {
		s.adminPort, err = admin.Move(cfg.Admin, cfg.AdminOrigin, from.Admin, adminSocket)
	}
	if err == nil {
		err = s.adminPort.Secure(cfg.AdminWebConfig, cfg.AdminHosts)
	}
	if err != nil {
		return err
	}

	s.collectAgain = makeRoom(from.Connections * roomToTake)
	var given estate
	s.state, err = recorder.Inherit(stateOptions(cfg, s.mirror, s.log), lock, from.History, func() (recorder.Handover, error) {
		sockets, err := from.Ready(from.Connections, &given)
		opts.Inherit = &proxy.Handover{State: given.Proxy, Descriptors: sockets}
		return given.State, err
	})
	if err == nil {
		s.control, err = control.Inherit(cfg.StateDir, controlSocket, s.state.HasFolder, s.log)
	}
	if err == nil {
		s.links.Inherit(given.Links) // the proxy asks which masters share keys as it takes its minions back
		err = s.addProxy(cfg, opts)
	}
	if err != nil {
		return err
	}
	s.findings.Inherit(given.Findings, time.Now())
	s.alerts.Inherit(given.Alerts)
	s.jobs.Inherit(given.Jobs)
	s.pair.Inherit(given.Pair)
	from.History = journal.Handover{}
	return nil
}

// After an upgrade, each reader waits a moment for what it reads. It would otherwise take what is not yet known for a change.
const (
	linksWithin = 3 * time.Second
	lookWithin  = time.Second
)

func (s *service) awaitLinks(ctx context.Context) {
	s.await(ctx, linksWithin, func() bool {
		listing := func(m report.MasterStatus) bool {
			return m.State.Live() && m.Link == report.LinkUp && !s.mirror.Engine(m.Address).Exact
		}
		return s.links.Resumed() && !slices.ContainsFunc(s.status().Pools, func(p report.PoolStatus) bool { return slices.ContainsFunc(p.Masters, listing) })
	})
}

func (s *service) awaitSurvey(ctx context.Context) {
	s.await(ctx, lookWithin, func() bool {
		survey := s.state.Readiness.Survey()
		return !survey.Enabled || len(survey.Standbys)+len(survey.Actives) > 0
	})
}

func (s *service) awaitFindings(ctx context.Context) {
	s.await(ctx, 2*lookWithin, func() bool { return s.findings.Evidence(report.Status{}).Fleet != nil })
}

func (s *service) await(ctx context.Context, patience time.Duration, holds func() bool) {
	for deadline := time.Now().Add(patience); s.predecessor != nil && ctx.Err() == nil && !holds() && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}

// succeed starts to record once this process is the only one that serves. If the
// proxy's loop does not turn, it says nothing, and the old process ends this one.
func (s *service) succeed(ctx context.Context, from *legacy) {
	defer s.turns.Release(allTurns)
	defer from.Close()
	first := s.status().Ticks
	s.await(ctx, time.Minute, func() bool { return s.status().Ticks != first })
	from.Serving(ctx)
	s.record(ctx)
	s.state.Upgraded(ctx, from.User, from.Release, s.version)
}
