package metrics

import (
	"maps"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/trace"

	"github.com/saltweir/saltweir/report"
)

type masterKey struct{ pool, master string }

// counters are the metrics that derive from reports. They are updated by the
// caller and not through a queue, so they stay exact when all else overflows.
type counters struct {
	requests, signIns, requestBytes, replyBytes *prometheus.CounterVec
	publishBytes, deliveries                    *prometheus.CounterVec
	failovers, rekeys, lookups                  *prometheus.CounterVec
	refusals, accepted                          *prometheus.CounterVec
	totalTime, queueTime                        *prometheus.HistogramVec
	buckets                                     []float64

	// These have a master label, and forgetMaster must know each of them.
	masterRequests, masterCommands, publishes, transitions *prometheus.CounterVec
	masterTime, commandTime                                *prometheus.HistogramVec

	routes sync.Map // routeKey to *route

	mu      sync.Mutex // guards masters, and is held to add or remove a master's series
	masters map[masterKey]bool
}

func newCounters(factory promauto.Factory) *counters {
	// The top bucket is where Salt's request timeout and admission.hold lie.
	buckets := []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	return &counters{
		requests:     counter("saltweir_requests_total", "Requests that have ended, auths included.", "pool", "kind", "outcome"),
		signIns:      counter("saltweir_auth_total", "Auths that have ended.", "pool", "result"),
		requestBytes: counter("saltweir_request_bytes_total", "Bytes of minions' requests.", "pool"),
		replyBytes:   counter("saltweir_reply_bytes_total", "Bytes of replies to minions.", "pool"),
		publishBytes: counter("saltweir_publish_bytes_total", "Bytes of publishes, each counted once.", "pool"),
		deliveries:   counter("saltweir_publish_deliveries_total", "Copies of publishes handed to subscribers.", "pool"),
		failovers:    counter("saltweir_failovers_total", "Changes of master.", "pool", "planned"),
		rekeys:       counter("saltweir_rekeys_total", "Restarts and key rotations of masters, after which minions auth again.", "pool"),
		lookups:      counter("saltweir_dns_lookups_total", "Lookups of masters' names.", "pool", "result"),
		refusals:     counter("saltweir_refusals_total", "Peers and messages that were turned away.", "pool", "cause"),
		accepted:     counter("saltweir_connections_accepted_total", "Connections accepted from peers.", "pool", "port"),
		totalTime:    histogram("saltweir_request_duration_seconds", "Time from a request's arrival to its end.", "pool", "kind"),
		queueTime:    histogram("saltweir_queue_duration_seconds", "Time that a request waited in saltweir.", "pool", "kind"),
		buckets:      buckets,

		masterRequests: counter("saltweir_master_requests_total", "Requests that have ended, by the last master they were given to.", "pool", "master", "outcome"),
		publishes:      counter("saltweir_publishes_total", "Publishes received from a master.", "pool", "master", "outcome"),
		transitions:    counter("saltweir_master_transitions_total", "Times that a master entered a state.", "pool", "master", "state"),
		masterTime:     histogram("saltweir_master_duration_seconds", "Time that a request spent with a master.", "pool", "master", "kind"),
		masterCommands: counter("saltweir_master_commands_total", "Requests that have ended, by their last master and their command.", "pool", "master", "command", "outcome"),
		commandTime:    histogram("saltweir_master_command_duration_seconds", "Time that a request spent with a master, by its command.", "pool", "master", "command"),

		masters: map[masterKey]bool{},
	}
}

// The results of a lookup.
const (
	lookupUnchanged = "unchanged"
	lookupChanged   = "changed"
	lookupFailed    = "failed"
)

// Record counts e. If id is valid, it names the trace that holds e's span.
func (m *Metrics) Record(e report.Event, id trace.TraceID) {
	c := m.counters
	switch e := e.(type) {
	case *report.Request:
		c.routeOf(e).record(e, id)
	case *report.Connection:
		if e.Open {
			c.accepted.WithLabelValues(e.Pool, string(e.Port)).Inc()
		}
	case *report.Refusal:
		c.refusals.WithLabelValues(e.Pool, string(e.Cause)).Inc()
	case *report.Publish:
		c.countForMaster(c.publishes, masterKey{e.Pool, e.Master}, string(e.Outcome))
		c.publishBytes.WithLabelValues(e.Pool).Add(amount(e.Bytes))
		c.deliveries.WithLabelValues(e.Pool).Add(amount(e.Subscribers))
	case *report.Health:
		c.countForMaster(c.transitions, masterKey{e.Pool, e.Master}, string(e.State))
	case *report.Move:
		c.failovers.WithLabelValues(e.Pool, strconv.FormatBool(e.Planned)).Inc()
	case *report.Rekey:
		c.rekeys.WithLabelValues(e.Pool).Inc()
	case *report.Lookup:
		result := lookupUnchanged
		if e.Error != "" {
			result = lookupFailed
		} else if e.Changed {
			result = lookupChanged
		}
		c.lookups.WithLabelValues(e.Pool, result).Inc()
	}
}

// amount keeps a wrong number in a report from being fatal: a counter panics
// when it is asked to go down.
func amount(n int) float64 { return float64(max(n, 0)) }

func (c *counters) countForMaster(vec *prometheus.CounterVec, key masterKey, label string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.masters[key] = true
	vec.WithLabelValues(key.pool, key.master, label).Inc()
}

func signInOutcomes() []report.Outcome {
	return []report.Outcome{report.Accepted, report.Pending, report.Rejected, report.Full, report.Error, report.Abandoned}
}

func requestOutcomes() []report.Outcome {
	return []report.Outcome{report.OK, report.BadLoad, report.MasterLost, report.Error, report.Abandoned}
}

// startPool creates a pool's counters at 0. Prometheus's increase() misses the
// first event of a series that begins at 1, and the first failover matters.
func (c *counters) startPool(pool string) {
	for _, vec := range []*prometheus.CounterVec{c.requestBytes, c.replyBytes, c.publishBytes, c.deliveries, c.rekeys} {
		vec.WithLabelValues(pool)
	}
	start(c.signIns, signInOutcomes(), pool)
	start(c.requests, signInOutcomes(), pool, string(report.KindSignIn))
	for _, kind := range []report.Kind{report.KindPing, report.KindEncrypted, report.KindPillar, report.KindClear} {
		start(c.requests, requestOutcomes(), pool, string(kind))
	}
	start(c.failovers, []string{"false", "true"}, pool)
	start(c.lookups, []string{lookupUnchanged, lookupChanged, lookupFailed}, pool)
	start(c.refusals, report.Causes, pool)
	start(c.accepted, []report.Port{report.RequestPort, report.PublishPort}, pool)
}

func (c *counters) startMaster(key masterKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.masters[key] = true
	start(c.masterRequests, append(signInOutcomes(), requestOutcomes()...), key.pool, key.master)
	start(c.publishes, []report.PublishOutcome{report.Delivered, report.NoMinions, report.Replayed, report.Kept}, key.pool, key.master)
	start(c.transitions, []report.State{report.Up, report.Degraded, report.Down}, key.pool, key.master)
}

// start creates a series for each value of vec's last label.
func start[S ~string](vec *prometheus.CounterVec, last []S, first ...string) {
	for _, value := range last {
		vec.WithLabelValues(append(first, string(value))...)
	}
}

func (c *counters) knownMasters() map[masterKey]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.masters)
}

func (c *counters) forgetMaster(key masterKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.masters, key)
	for route := range c.routes.Range {
		if route.(routeKey).masterKey == key {
			c.routes.Delete(route)
		}
	}
	labels := prometheus.Labels{"pool": key.pool, "master": key.master}
	c.masterRequests.DeletePartialMatch(labels)
	c.publishes.DeletePartialMatch(labels)
	c.transitions.DeletePartialMatch(labels)
	c.masterTime.DeletePartialMatch(labels)
	c.masterCommands.DeletePartialMatch(labels)
	c.commandTime.DeletePartialMatch(labels)
}
