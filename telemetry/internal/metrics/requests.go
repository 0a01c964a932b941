package metrics

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/report"
)

type routeKey struct {
	masterKey
	kind    report.Kind
	command string
	outcome report.Outcome
}

// commandOf gives one of a fixed set of words, whatever a peer has sent.
func commandOf(r *report.Request) string {
	switch r.Kind {
	case report.KindSignIn:
		return "_auth"
	case report.KindPing:
		return "ping"
	case report.KindPillar:
		return "_pillar"
	case report.KindEncrypted:
		if r.Command == "" {
			return "encrypted"
		} else if command, ok := envelope.KnownCommand(r.Command); ok {
			return command
		}
	}
	return "other"
}

// route holds every series that one sort of request touches, so that a
// request costs one lock-free lookup and not one for each metric.
type route struct {
	counts                   []prometheus.Counter
	requestBytes, replyBytes prometheus.Counter
	total, queue             *timer
	master, command          *timer // nil if there was no master
}

func (c *counters) routeOf(r *report.Request) *route {
	key := routeKey{masterKey{r.Pool, r.Master}, r.Kind, commandOf(r), r.Outcome}
	if known, ok := c.routes.Load(key); ok {
		return known.(*route)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	kind, outcome := string(r.Kind), string(r.Outcome)
	made := &route{
		counts:       []prometheus.Counter{c.requests.WithLabelValues(r.Pool, kind, outcome)},
		requestBytes: c.requestBytes.WithLabelValues(r.Pool),
		replyBytes:   c.replyBytes.WithLabelValues(r.Pool),
		total:        newTimer(c.totalTime.WithLabelValues(r.Pool, kind), c.buckets),
		queue:        newTimer(c.queueTime.WithLabelValues(r.Pool, kind), c.buckets),
	}
	if r.Kind == report.KindSignIn {
		made.counts = append(made.counts, c.signIns.WithLabelValues(r.Pool, outcome))
	}
	if r.Master != "" {
		c.masters[key.masterKey] = true
		made.counts = append(made.counts, c.masterRequests.WithLabelValues(r.Pool, r.Master, outcome),
			c.masterCommands.WithLabelValues(r.Pool, r.Master, key.command, outcome))
		made.command = newTimer(c.commandTime.WithLabelValues(r.Pool, r.Master, key.command), c.buckets)
		made.master = newTimer(c.masterTime.WithLabelValues(r.Pool, r.Master, kind), c.buckets)
	}
	c.routes.Store(key, made)
	return made
}

func (ro *route) record(r *report.Request, id trace.TraceID) {
	for _, count := range ro.counts {
		count.Inc()
	}
	ro.requestBytes.Add(amount(r.RequestBytes))
	ro.replyBytes.Add(amount(r.ReplyBytes))
	second := r.Received.Unix()
	ro.total.observe(r.QueueTime+r.MasterTime, id, second)
	ro.queue.observe(r.QueueTime, id, second)
	if ro.master != nil && r.Sends > 0 {
		ro.master.observe(r.MasterTime, id, second)
		ro.command.observe(r.MasterTime, id, second)
	}
}

// timer feeds a histogram. An exemplar costs many times what an observation
// does, so each bucket takes one a second: a rare slow request still gets its own.
type timer struct {
	histogram  prometheus.Observer
	buckets    []float64
	exemplarAt []atomic.Int64 // by bucket, in Unix seconds
}

func newTimer(histogram prometheus.Observer, buckets []float64) *timer {
	return &timer{histogram: histogram, buckets: buckets, exemplarAt: make([]atomic.Int64, len(buckets)+1)}
}

func (t *timer) observe(d time.Duration, id trace.TraceID, second int64) {
	seconds := d.Seconds()
	if id != (trace.TraceID{}) {
		bucket, _ := slices.BinarySearch(t.buckets, seconds)
		if last := &t.exemplarAt[bucket]; last.Load() != second {
			last.Store(second)
			t.histogram.(prometheus.ExemplarObserver).ObserveWithExemplar(seconds, prometheus.Labels{"trace_id": id.String()})
			return
		}
	}
	t.histogram.Observe(seconds)
}
