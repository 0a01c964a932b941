package daemon

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/api/admin"
	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/ha/link"
	"github.com/saltweir/saltweir/internal/ha/pair"
	"github.com/saltweir/saltweir/internal/observe/advise"
	"github.com/saltweir/saltweir/internal/observe/audit"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/observe/notify"
	"github.com/saltweir/saltweir/internal/observe/offenders"
	"github.com/saltweir/saltweir/internal/observe/traces"
	"github.com/saltweir/saltweir/internal/observe/unseal"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/internal/salt/identity"
	"github.com/saltweir/saltweir/internal/state/recorder"
	"github.com/saltweir/saltweir/proxy"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/telemetry"
)

// service is the proxy, wired to all that reads its reports.
type service struct {
	version   string
	reloader  *reloader
	log       *slog.Logger
	adminPort *admin.Server
	control   *control.Server
	proxy     *proxy.Proxy
	links     *link.Links
	upgrader

	telemetry   *telemetry.Telemetry
	state       *recorder.Recorder
	keys        *unseal.Reader
	jobs        *jobs.Follower
	findings    *findings.Watcher
	mirror      *mirror.Tracker
	alerts      *notify.Notifier
	offenders   *offenders.Tracker
	traces      *traces.Store
	meter       *advise.Meter
	connections pair.Connections
	pair        pair.Host
}

// newService does all that can fail, and starts nothing, so that a start-up
// error is the only line on stderr. from is nil unless it takes over from another process.
func newService(version string, reloader *reloader, from *legacy, stderr io.Writer) (*service, error) {
	cfg := reloader.current()
	reloader.level.Set(cfg.Log.Level)
	s := &service{version: version, reloader: reloader, offenders: offenders.New(), traces: traces.New(), meter: advise.NewMeter()}
	s.links, s.mirror, s.upgrader = link.New(cfg.Pools), mirror.New(), newUpgrader(from)
	var self *identity.Identity
	var err error
	if cfg.Identity != nil {
		if self, err = identity.Load(*cfg.Identity, cfg.StateDir); err != nil {
			return nil, err
		}
	}
	otel.SetLogger(logr.Discard()) // It would repeat telemetry's warnings, in a format of its own.
	s.telemetry, err = telemetry.New(telemetry.Options{
		Version: s.version, LogOutput: stderr, LogLevel: &reloader.level, LogJSON: cfg.Log.Format == "json", Status: s.status,
	})
	if err != nil {
		return nil, err
	}
	s.log = s.telemetry.Logger()

	opts := proxy.Options{Identity: self, KeptDir: filepath.Join(cfg.StateDir, "kept"), Link: s.links}
	if from != nil {
		return s, s.takeOver(cfg, opts)
	}

	// The admin port comes first: no minion should connect to a process that is about to fail.
	if s.adminPort, err = admin.Listen(cfg.Admin, cfg.AdminOrigin); err != nil {
		return nil, err
	}
	if err = s.adminPort.Secure(cfg.AdminWebConfig, cfg.AdminHosts); err == nil {
		s.state, err = recorder.Open(stateOptions(cfg, s.mirror, s.log))
	}
	if err != nil {
		return nil, errors.Join(err, s.adminPort.Close())
	}
	if err = s.addProxy(cfg, opts); err != nil {
		return nil, errors.Join(err, s.adminPort.Close(), s.state.Close())
	}
	s.state.Readiness.Restore(s.proxy)
	s.control = control.Listen(cfg.StateDir, s.state.HasFolder, s.log)
	return s, nil
}

func (s *service) addProxy(cfg config.Config, opts proxy.Options) (err error) {
	if err = s.addReaders(cfg); err != nil {
		return err
	}
	opts.Report, opts.Secrets, opts.Memory = s.links.MarkRelayed(s.keys.Report), s.keys.HasKeys(), s.state.Memory()
	s.proxy, err = proxy.New(cfg, opts)
	s.pair.Parts = pair.Parts{
		Proxy: steadyProxy{s.proxy, s.status}, Roster: s.state.Roster, Readiness: s.state.Readiness, Findings: s.findings, Alerts: s.alerts,
		Log: s.log, Expect: s.links.Expect,
	}
	s.reloader.proxy, s.reloader.state, s.reloader.alerts, s.reloader.links = s.proxy, s.state, s.alerts, s.links
	return err
}

func (s *service) addReaders(cfg config.Config) (err error) {
	if s.alerts, err = notify.New(cfg.Alerts, cfg.StateDir, s.log); err != nil {
		return err
	}
	s.findings = findings.New(s.state.Roster)
	s.findings.Tell(s.alerts.Update)
	s.keys, err = unseal.New(cfg, unseal.Options{
		InOrder: report.Tee(s.offenders.Report, s.state.Report, s.findings.Report, s.meter.Report, s.connections.Report, s.pair.Report, s.links.Report),
		Named:   report.Tee(func(e report.Event) { s.jobs.Report(e) }, s.traces.Report),
		Status:  s.status, Minions: s.state.Roster.List, OwnTraces: !s.telemetry.JoinsTraces(),
	})
	if err != nil {
		return err
	}
	s.jobs = jobs.NewFollower(s.keys.Jobs, jobs.FollowerOptions{
		Status: s.status, Report: s.telemetry.Report, Tracing: s.telemetry.Tracing(), OwnTraces: !s.telemetry.JoinsTraces(), Now: time.Now,
		Link: slices.ContainsFunc(cfg.Pools, func(p config.Pool) bool { return p.Link != nil }),
	})
	register := s.telemetry.Register
	return errors.Join(register(s.state.Metrics()), register(s.findings.Metrics()), register(s.alerts.Metrics()), register(s.keys.Metrics()),
		register(s.mirror.Metrics(s.status)))
}

func (s *service) status() report.Status {
	if last := s.lastStatus.Load(); last != nil {
		return *last
	}
	return s.links.Describe(s.proxy.Status())
}

// runLinks joins the engines to all that reads what they say. It names no cursor, so at a start each engine
// tells all that it holds: a job may have begun before that, and the audit trail skips what it has.
func (s *service) runLinks(ctx context.Context) error {
	return s.links.Run(ctx, link.Options{
		Status: s.status, Log: s.log,
		Observers: []engine.Observer{untilGone{s.jobs, s.gone}, audit.Trail{Journal: s.state.Journal}, s.mirror, s.findings.Engines()},
	})
}

func (s *service) sources() admin.Sources {
	return admin.Sources{
		Version: s.version, Status: s.status, Metrics: s.telemetry.Metrics(), Offenders: s.offenders.Top,
		Evidence: s.findings.Evidence, Minions: s.state.Minions, Events: s.state.Journal.Read, Readiness: s.state.Readiness.Survey,
		Traces: s.traces.List, History: s.traces.History, Jobs: s.keys.Jobs.List, Job: s.keys.Jobs.Get, Connections: s.connections.List,
		Advice:  func(q advise.Question) advise.Report { return s.meter.Advise(q, s.status()) },
		Link:    func() mirror.Survey { return s.mirror.Survey(s.status(), time.Now()) },
		Running: s.jobs.Running, Pair: &s.pair, Prospects: s.state.Readiness.Prospects,
		Drift: func() mirror.Drift { return s.mirror.Drift(s.status()) },
	}
}

func (s *service) facts() findings.Facts {
	survey, status := s.state.Readiness.Survey(), s.status()
	driftAfter := map[string]time.Duration{}
	for _, pool := range s.reloader.current().Pools {
		if pool.Link != nil {
			driftAfter[pool.Name] = pool.Link.DriftAfter
		}
	}
	return findings.Facts{
		Link: s.mirror.Survey(status, time.Now()), Drift: s.mirror.Drift(status), DriftAfter: driftAfter, Deleted: s.mirror.Deleted,
		Status: status, Standbys: survey.Standbys, Actives: survey.Actives, State: s.state.Trouble(),
		Offenders: s.offenders.Top, SpansDropped: s.telemetry.SpansDropped(), Routes: s.alerts.Trouble(), SessionKeys: s.keys.Trouble(),
	}
}
