package notify

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/findings"
)

const (
	// How long a shutdown waits for what is still to be sent.
	closeWithin = 2 * time.Second
	// How long a route fails before that is a finding.
	troubleAfter = time.Minute
)

// Notifier tells the routes about findings. It is safe for concurrent use.
type Notifier struct {
	log     *slog.Logger
	memory  *memory
	metrics metrics
	post    func(context.Context, config.Route, config.Secret, []alert) error
	began   time.Time
	changed chan struct{} // there is something to save, or a sender to start

	mu      sync.Mutex // guards senders and what they hold; never held during I/O
	senders map[string]*sender
	updated time.Time
	// unsettled is when alerts were last taken on that this host has yet to find for itself.
	unsettled time.Time
}

// New returns a Notifier that carries on from what the last one left in
// stateDir. The caller must have locked that folder.
func New(cfg config.Alerts, stateDir string, log *slog.Logger) (*Notifier, error) {
	if err := Check(cfg); err != nil {
		return nil, err
	}
	n := &Notifier{log: log, memory: newMemory(stateDir, log), metrics: newMetrics(), post: post, began: time.Now(), changed: make(chan struct{}, 1)}
	n.unsettled = n.began
	n.Configure(cfg)
	n.memory.restore(n.senders)
	return n, nil
}

// Check refuses what package config cannot know to be wrong.
func Check(cfg config.Alerts) error {
	for _, route := range cfg.Routes {
		for _, code := range route.Ignore {
			if !slices.Contains(append(findings.Codes(), findings.Failover), findings.Code(code)) {
				return fmt.Errorf("%s: route %q ignores %q, which is no finding's code; write one like no_standby, or failover",
					route.Origin, route.Name, code)
			}
		}
	}
	return nil
}

func settingsOf(cfg config.Alerts, route config.Route) settings {
	if cfg.Instance == "" {
		cfg.Instance, _ = os.Hostname() // an alert with no instance is better than none
	}
	return settings{cfg, route}
}

// Configure replaces the routes with checked ones. A URL that stays keeps its
// queue, and a new one is told what is firing at the next Update.
func (n *Notifier) Configure(cfg config.Alerts) {
	next := map[string]*sender{}
	for _, route := range cfg.Routes {
		n.metrics.begin(route.Name)
		for _, target := range route.URLs {
			next[digest(route.Name, route.Type, target.Value, target.File)] = &sender{
				outbox: newOutbox(), settings: settingsOf(cfg, route), target: target, name: receiver(target), wake: make(chan struct{}, 1),
			}
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, s := range n.senders {
		if stays := next[id]; stays != nil {
			s.settings, next[id] = stays.settings, s
			if len(s.unsent()) == 0 {
				s.failingSince = time.Time{} // it dropped what was refused, and may have no more to send for long
			}
			continue
		}
		n.metrics.dropped.WithLabelValues(s.route.Name).Add(float64(len(s.unsent())))
		if s.stop != nil {
			s.stop()
		}
	}
	n.senders = next
	signal(n.changed)
}

// Update takes all that is wrong now. It does not block, and suits findings.Watcher.Tell.
func (n *Notifier) Update(found []findings.Finding) {
	now := time.Now()
	alive := findings.Finding{Code: heartbeat, Severity: "none", Since: n.began.UTC(),
		Message: "saltweir is running", Remedy: "None is needed. Have something page you when this alert stops."}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.updated = now
	for _, s := range n.senders {
		all := found
		if s.route.Heartbeat {
			all = append(slices.Clip(found), alive)
		}
		before := len(s.queue)
		dropped := s.update(all, s.settings, now.Sub(n.unsettled) >= settleFor, now)
		if dropped > 0 || len(s.queue) > before {
			n.metrics.dropped.WithLabelValues(s.route.Name).Add(float64(dropped))
			signal(s.wake)
			signal(n.changed)
		}
	}
}

// Trouble lists the routes that keep failing.
func (n *Notifier) Trouble() (routes []findings.RouteTrouble) {
	problems := map[string][]string{}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, s := range n.senders {
		if !s.failingSince.IsZero() && time.Since(s.failingSince) >= troubleAfter {
			problems[s.route.Name] = append(problems[s.route.Name], s.problem)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(problems)) {
		slices.Sort(problems[name])
		routes = append(routes, findings.RouteTrouble{Name: name, Problem: strings.Join(problems[name], "; ")})
	}
	return routes
}

// Run sends alerts until ctx ends, and for a moment longer if some are waiting.
// It resolves none: a problem does not end because saltweir does. It may be called again.
func (n *Notifier) Run(ctx context.Context) error {
	sending, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	var senders sync.WaitGroup
	for {
		n.mu.Lock()
		for _, s := range n.senders {
			if s.stop == nil {
				var own context.Context
				own, s.stop = context.WithCancel(sending)
				senders.Go(func() { n.serve(own, s, ctx.Done()) })
			}
		}
		n.mu.Unlock()
		n.save()
		select {
		case <-n.changed:
		case <-ctx.Done():
			defer time.AfterFunc(closeWithin, stop).Stop()
			senders.Wait()
			n.mu.Lock()
			for _, s := range n.senders {
				s.stop = nil
			}
			n.mu.Unlock()
			n.save()
			return nil
		}
	}
}

func (n *Notifier) save() {
	n.mu.Lock()
	state := remember(n.senders)
	n.mu.Unlock()
	n.memory.save(state)
}
